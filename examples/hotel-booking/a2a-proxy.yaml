# yaml-language-server: $schema=../../config/schema.json
#
# run.sh sets the variables, and makes the keys and the registry file.

inbound:
  listen: 127.0.0.1:${PROXY_PORT}
admin:
  listen: 127.0.0.1:${ADMIN_PORT}
outbound:
  listen: 127.0.0.1:${OUTBOUND_PORT}
registry:
  file: registry.yaml

agents:
  hotels:
    url: http://127.0.0.1:${HOTEL_PORT}
    key_file: hotels.key
    callers:
      require_registered: true
    users:
      allow: ["${WALLET}"]
    default_skill: search
    skills:
      search: {}
      book:
        min_trust: 80
        delegation:
          scope: hotel-booking
          price: 25.00 USD
          reason: Booking needs your approval

  planner:                         # only calls
    key_file: planner.key
    targets:
      sign: auto
      min_trust: 70
