inbound:
  listen: 0.0.0.0:8080
  public_url: http://hotels-proxy:8080
outbound:
  listen: 127.0.0.1:8081
admin:
  listen: 0.0.0.0:9090
  token_file: /var/lib/a2a-proxy/admin.token

store: redis://:${REDIS_PASSWORD}@redis:6379
store_prefix: hotels
retention:
  max_bytes: 512MiB
# archive: {url: "file:///var/lib/a2a-archive/hotels"}
registry:
  file: /var/lib/a2a-proxy/registry.yaml

agents:
  hotels:
    url: http://127.0.0.1:9000
    key_file: /var/lib/a2a-proxy/hotels.key
    path: /
    callers:
      min_trust: 70
    targets:
      sign: auto
      min_trust: 70
      require_proof: true
