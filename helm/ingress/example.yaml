# Two agents behind three replicas and the bundled Redis. docs/kubernetes.md makes the Secret `a2a-keys`.

replicas: 3
redis:
  enabled: true
  passwordSecret: a2a-keys/redis.password

ingress:
  enabled: true
  tlsSecret: agents-tls

networkPolicy:
  agentLabels: {app.kubernetes.io/part-of: agents}

proxy:
  image: a2a-trust-proxy:0.1.0
  secrets:
    hotels.key: a2a-keys/hotels.key
    flights.key: a2a-keys/flights.key
    admin.token: a2a-keys/admin.token
  files:
    registry.yaml:
      agents:
        - {did: "did:web:planner.example.com", name: planner, trust_score: 85}
  config:
    inbound:
      public_url: https://agents.example.com
    admin:
      token_file: admin.token
    registry:
      file: registry.yaml
    agents:
      hotels:
        url: http://hotels:9000
        key_file: hotels.key
        callers: {min_trust: 70, rate: 100/s}
      flights:
        url: http://flights:9000
        key_file: flights.key
        callers: {require_registered: true}
