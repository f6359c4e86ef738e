# yaml-language-server: $schema=../../config/schema.json
#
# The second proxy believes the first, and adds its own link to the chain. run.sh sets the variables.

inbound: {listen: "127.0.0.1:${INBOUND_PORT}", public_url: "${INBOUND_URL}"}
outbound: {listen: "127.0.0.1:${OUTBOUND_PORT}", public_url: "${OUTBOUND_URL}"}
admin: {listen: "127.0.0.1:${ADMIN_PORT}"}
store: ${REDIS_URL}
registry: {file: registry.yaml}

agents:
  hotels:
    url: ${AGENT_URL}
    path: /
    key_file: hotels.key
    callers:
      allow: ["${PLANNER}"]
    users:
      vouched_by: ["${PLANNER}"]
    targets:
      sign: auto
      pass_user: ["${PAYMENTS}"]
