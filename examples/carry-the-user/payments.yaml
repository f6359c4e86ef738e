# yaml-language-server: $schema=../../config/schema.json
#
# The last proxy admits only calls for a user whom the first vouched for. run.sh sets the variables.

inbound: {listen: "127.0.0.1:${INBOUND_PORT}", public_url: "${INBOUND_URL}"}
admin: {listen: "127.0.0.1:${ADMIN_PORT}"}
store: ${REDIS_URL}
registry: {file: registry.yaml}

agents:
  payments:
    url: ${AGENT_URL}
    path: /
    key_file: payments.key
    callers:
      allow: ["${HOTELS}"]
    users:
      vouched_by: ["${PLANNER}"]
      required: true
