store: ${STORE}
store_prefix: a2a
outbound: {listen: "127.0.0.1:8081"}
agents:
  hotels:
    did: did:web:hotels.example
    key_file: hotels.v2.key
    targets: {}
    other_key_files: [hotels.key]
