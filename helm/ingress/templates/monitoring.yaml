{{- $metadata := include "ingress.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := merge $metadata.labels .Values.monitoring.labels }}
{{- if .Values.monitoring.serviceMonitor }}
{{- $endpoint := dict "port" "admin" "scheme" (empty (.Values.proxy.config.admin).tls | ternary "http" "https") }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "ingress.selector" (list . "admin") | nindent 6 }}
  endpoints: {{- mergeOverwrite $endpoint .Values.monitoring.endpoint | list | toYaml | nindent 4 }}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := merge $metadata.labels (dict "grafana_dashboard" "1") }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  a2a-proxy.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
