# yaml-language-server: $schema=schema.json
#
# Several agents behind one proxy, whose replicas share Redis. It needs REDIS_URL in the environment,
# a key for each agent (a2a-proxy keygen), and a random admin.token.

inbound:
  listen: 0.0.0.0:8080
  public_url: https://agents.example.com
admin:
  listen: 0.0.0.0:9090
  token_file: admin.token

store: ${REDIS_URL}
log:
  format: json

registry:
  url: https://registry.example.com
  file: registry.yaml              # its entries win

agents:
  hotels:                          # at /agents/hotels
    url: http://hotels.internal:9000
    key_file: hotels.key
    did: did:web:agents.example.com:agents:hotels
    callers:
      min_trust: 70
      rate: 100/s
    webhooks:
      allow: ["*.example.com"]

  flights:                         # for partners who have no DID
    url: http://flights.internal:9000
    key_file: flights.key
    callers:
      accept: [proof, jwt, api_key]
      allow: ["did:web:*.example.com", "jwt:https://login.example.com#*", "key:*"]
      jwt:
        issuer: https://login.example.com
        audience: flights
        scopes: [flights.search]
      api_key:
        keys:                      # `a2a-proxy apikey NAME` makes a key and its line
          acme: sha256:5a0b4f9055989d80263fd41a688c3d997e8f6e838ce2cf1c494bf0aa0f77dd70

  tools:                           # an MCP server
    url: http://tools.internal:8000
    key_file: tools.key
    protocol: http
    callers:
      accept: [proof]
      require_registered: true
