# yaml-language-server: $schema=../../config/schema.json
#
# The first proxy verifies the user's token, and vouches for the user. run.sh sets the variables.

inbound: {listen: "127.0.0.1:${INBOUND_PORT}", public_url: "${INBOUND_URL}"}
outbound: {listen: "127.0.0.1:${OUTBOUND_PORT}", public_url: "${OUTBOUND_URL}"}
admin: {listen: "127.0.0.1:${ADMIN_PORT}"}
store: ${REDIS_URL}
registry: {file: registry.yaml}

agents:
  planner:
    url: ${AGENT_URL}
    path: /
    key_file: planner.key
    callers:
      accept: [jwt]
      jwt: {issuer: "${ISSUER}", audience: "https://planner.example", users: true}
    targets:
      sign: auto
      pass_user: ["${HOTELS}"]
