{{- $proxy := list . "proxy" }}
{{- if .Values.autoscaling.enabled }}
{{- if or (lt (int .Values.replicas) 1) (gt (int .Values.replicas) (int .Values.autoscaling.maxReplicas)) }}
{{- fail "with autoscaling, replicas is the minimum: from 1 to autoscaling.maxReplicas" }}
{{- end }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "ingress.metadata" $proxy | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "a2a-proxy.name" . }}}
  minReplicas: {{ .Values.replicas }}
  maxReplicas: {{ .Values.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ .Values.autoscaling.targetCPU }}}
{{- end }}
{{- if gt (include "ingress.mostReplicas" . | atoi) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "ingress.metadata" $proxy | nindent 2 }}
spec:
  maxUnavailable: 1
  # Every replica is unready while Redis is down, and that must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "ingress.selector" $proxy | nindent 6 }}
{{- end }}
