{{- /* Ports go by number: older clusters and some network plugins do not find a sidecar's named ports. */}}
{{- $ports := include "a2a-proxy.ports" . | fromJson }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ quote .Release.Name }}}
  ports:
    - {name: http, port: 80, targetPort: {{ int $ports.inbound }}}
---
# Only the proxy's ports are open, even if the agent listens on every address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}
spec:
  podSelector:
    matchLabels: {app: {{ quote .Release.Name }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ int $ports.inbound }}}]
    - ports: [{port: {{ int $ports.admin }}}]
      from: [{namespaceSelector: {}}]
