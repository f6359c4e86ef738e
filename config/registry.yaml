# yaml-language-server: $schema=registry.schema.json
#
# The embedded registry. Changes apply without a restart.

agents:
  - did: did:web:hotels.example.com
    name: hotels
    description: Finds and books hotel rooms
    url: https://hotels.example.com
    trust_score: 90
    capabilities: [hotel-search, hotel-booking]
    battle_tested: true

  - did: did:key:z6MkoUCoiF3RTxmSmQ8aC2xkN1hqjqxTpRowQ3zasMLZ8xDg   # only calls, so it has no url
    name: planner
    trust_score: 85

  - did: did:web:pay.example.com
    name: payments
    url: https://pay.example.com/a2a
    trust_score: 95
    status: suspended
    capabilities: [payments]
