# values.raw.yaml is a link to this file. Keep it: through it the templates see a bare `allow:`, which Helm would drop.

replicas: 1   # more need Redis as proxy.config.store

agent:        # it listens on loopback, so only the proxy reaches it
  image: a2a-trust-proxy:0.1.0
  command: [python, -m, a2a_proxy.demo.agent, "127.0.0.1:9000"]
  stopSeconds: 25   # what it needs after SIGTERM to finish its calls

proxy:
  image: a2a-trust-proxy:0.1.0
  secrets:
    hotels.key: a2a-keys/hotels.key
  files:
    registry.yaml:
      agents:
        - {did: "did:web:planner.example.com", name: planner, trust_score: 85}
  config:
    inbound:
      public_url: http://hotels.agents.svc   # the Service of the release `hotels` in the namespace `agents`
    registry:
      file: registry.yaml
    limits: {unready: 0s, drain: 5s}         # the proxy is told to stop only after the agent has exited
    agents:
      hotels:
        url: http://127.0.0.1:9000
        key_file: hotels.key
        path: /
        callers: {min_trust: 70}
        targets: {sign: auto, min_trust: 70} # it calls its peers through http://127.0.0.1:8081
