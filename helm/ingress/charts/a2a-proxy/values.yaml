# A parent chart sets these under `proxy`.

image: ""         # needed: REPOSITORY:TAG or REPOSITORY@DIGEST
config: {}        # the proxy's config file, without listen addresses
files: {}         # FILE: its text, or YAML. Put beside the config, from a ConfigMap
secrets: {}       # FILE: SECRET/KEY. Put beside the config, from Secrets that exist
serviceAccountTokens: {}   # FILE: AUDIENCE, or "" for the API server. Put beside the config, with kubernetes-ca.crt
env: []           # for the config's ${VARIABLES}
volumeMounts: []
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 1Gi}   # above config.limits.buffered and config.archive.buffer together
storage:          # the claim for SQLite, or for the ingress's bundled Redis
  size: 8Gi
  className: ""
archiveClaim: ""  # a claim that exists, mounted at the folder of config.archive.url
