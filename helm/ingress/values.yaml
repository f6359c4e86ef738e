# docs/kubernetes.md describes each value, and example.yaml is a complete set.

proxy:            # the rest of it is in charts/a2a-proxy/values.yaml
  image: ""       # needed
  config:         # needed: inbound.public_url and agents
    limits:
      unready: 5s   # time for load balancers to drop a pod that is stopping
  secrets: {}     # needed: FILE: SECRET/KEY, for each agent's key_file
  resources:
    requests: {cpu: 500m}

replicas: 1       # more need Redis
autoscaling:
  enabled: false  # from `replicas` up to maxReplicas
  maxReplicas: 10
  targetCPU: 100  # percent of the CPU request. A pod uses at most about one core

agentReplicas: {} # AGENT: true balances the pods behind the Service in its url. Or AGENT: {selector: LABELS, port: N}

redis:            # a bundled server. For an existing one, set proxy.config.store
  enabled: false
  passwordSecret: ""   # SECRET/KEY. It goes into a URL, so use letters and digits
  image: redis:7.2-alpine
  maxMemory: 1gb
  resources:
    requests: {cpu: 100m, memory: 1Gi}
    limits: {memory: 2560Mi}   # rewriting the append-only file can take twice maxMemory

serviceAccount:   # for the proxy's pods alone, as for a cloud role that may write the archive
  create: false
  annotations: {}

service:
  type: ClusterIP
  annotations: {}

ingress:          # for the host of public_url, and each agent's `host`
  enabled: false
  className: ""
  tlsSecret: ""
  annotations: {}

httpRoute:        # the same, through the Gateway API
  enabled: false
  parentRefs: []
  # timeouts: {request: 0s}   # the default. {} leaves them out, as GKE needs

networkPolicy:
  enabled: true
  from:           # NetworkPolicy peers for each listener. An empty list admits any source
    inbound: []
    outbound: [{podSelector: {}}]
    admin: [{namespaceSelector: {}}]
  agentLabels: {} # pods of this namespace with these labels take connections only from the proxy

monitoring:
  serviceMonitor: false
  alerts: false     # a PrometheusRule
  dashboard: false  # a ConfigMap for Grafana's dashboard sidecar
  labels: {}        # on all three
  endpoint: {}      # more fields for the ServiceMonitor's endpoint, such as interval or tlsConfig

pod:              # for every pod of the release
  labels: {}
  annotations: {}
  spec:           # fields of a PodSpec, such as imagePullSecrets, nodeSelector or tolerations
    automountServiceAccountToken: false
    enableServiceLinks: false
    securityContext:
      runAsUser: 65532
      runAsGroup: 65532
      fsGroup: 65532
      fsGroupChangePolicy: OnRootMismatch
