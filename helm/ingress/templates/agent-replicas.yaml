{{- /* A headless Service's name has the address of each ready pod, and the proxy connects to those. */}}
{{- range include "ingress.agentReplicas" . | fromJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
  namespace: {{ quote .namespace }}
  labels: {{- include "ingress.selector" (list $ "agent-pods") | nindent 4 }}
spec:
  clusterIP: None
  selector: {{ toJson .selector }}
  ports:
    - {name: agent, port: {{ int .port }}}
{{- end }}
