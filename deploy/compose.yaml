# Two agents, each behind its own proxy, and Redis. See docs/kubernetes.md.
name: a2a

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-proxy: &proxy
  <<: *confined
  image: a2a-trust-proxy
  pull_policy: never
  restart: unless-stopped
  environment:
    REDIS_PASSWORD: &password ${REDIS_PASSWORD:?set it to a random hex string}
  depends_on:
    setup: {condition: service_completed_successfully}
    redis: {condition: service_healthy}
  volumes:
    - ./config:/etc/a2a-proxy:ro
    - keys:/var/lib/a2a-proxy:ro
    - archive:/var/lib/a2a-archive
    - tmp:/tmp  # Large answers wait here for slow readers, in files that have no name.
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9090/readyz')"]
    interval: 5s
    start_period: 30s
  stop_grace_period: 45s  # above limits.unready + limits.drain, and 10s for an archive

# An agent shares its proxy's network and listens on loopback, so only that proxy reaches it.
x-agent: &agent
  <<: *confined
  image: a2a-trust-proxy
  pull_policy: never
  restart: unless-stopped
  entrypoint: [python, -m, a2a_proxy.demo.agent, "127.0.0.1:9000"]

services:
  setup:
    <<: *confined
    image: a2a-trust-proxy
    pull_policy: build
    build: ..
    network_mode: none
    working_dir: /var/lib/a2a-proxy
    entrypoint: [sh, /etc/a2a-proxy/setup.sh]
    volumes:
      - ./config:/etc/a2a-proxy:ro
      - keys:/var/lib/a2a-proxy

  redis:
    <<: *confined
    image: redis:7.2-alpine
    user: redis
    restart: unless-stopped
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction, --requirepass, *password]
    environment:
      REDISCLI_AUTH: *password
    volumes:
      - redis:/data
    healthcheck:
      test: [CMD, redis-cli, -e, ping]
      interval: 5s
      start_period: 5m

  planner-proxy:
    <<: *proxy
    command: [serve, -c, planner.yaml]
    ports: ["127.0.0.1:9091:9090"]

  planner:
    <<: *agent
    network_mode: service:planner-proxy
    depends_on:
      planner-proxy: {condition: service_healthy, restart: true}

  hotels-proxy:
    <<: *proxy
    command: [serve, -c, hotels.yaml]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:9092:9090"]

  hotels:
    <<: *agent
    network_mode: service:hotels-proxy
    depends_on:
      hotels-proxy: {condition: service_healthy, restart: true}

volumes:
  archive:
  keys:
  redis:
  tmp:
