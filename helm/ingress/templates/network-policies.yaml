{{- if .Values.networkPolicy.enabled }}
{{- $proxy := include "ingress.selector" (list . "proxy") | fromYaml | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ingress.metadata" (list . "proxy") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ $proxy }}}
  policyTypes: [Ingress]
  ingress:
    {{- range $name, $port := include "a2a-proxy.ports" (include "ingress.context" . | fromJson) | fromJson }}
    - ports: [{port: {{ int $port }}}]
      {{- with get $.Values.networkPolicy.from (trimSuffix "-grpc" $name) }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- end }}
{{- $guarded := dict }}
{{- with .Values.networkPolicy.agentLabels }}{{ $_ := set $guarded "agents" . }}{{ end }}
{{- if .Values.redis.enabled }}{{ $_ := set $guarded "redis" (include "ingress.selector" (list . "redis") | fromYaml) }}{{ end }}
{{- range $component, $labels := $guarded }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "ingress.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ toJson $labels }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {matchLabels: {{ $proxy }}}
{{- end }}
{{- else if .Values.networkPolicy.agentLabels }}
{{- fail "networkPolicy.agentLabels guards nothing unless networkPolicy.enabled is true" }}
{{- end }}
