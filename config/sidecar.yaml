# yaml-language-server: $schema=schema.json
#
# One agent with its own proxy beside it, on the embedded store and registry.
# It needs registry.yaml beside it, and a key: a2a-proxy keygen hotels.key

inbound:
  listen: 0.0.0.0:8080
  public_url: https://hotels.example.com   # TLS ends at a load balancer
outbound:
  listen: 127.0.0.1:8081
admin:
  listen: 127.0.0.1:9090

store: sqlite:///a2a-proxy.db
registry:
  file: registry.yaml

agents:
  hotels:
    url: http://127.0.0.1:9000
    key_file: hotels.key
    did: did:web:hotels.example.com
    path: /

    callers:
      min_trust: 50
      rate: 100/s

    users:
      allow: ["0x4A6E9B8Ba60B3Cd7Da31e586231eaE9a9b7b49b7"]

    default_skill: search
    skills:
      search: {}
      book:
        min_trust: 80
        delegation:
          scope: hotel-booking
          price: 25.00 USD
          reason: Booking needs your approval

    targets:
      sign: auto
      min_trust: 70
