{{- $context := include "ingress.context" . | fromJson }}
{{- $proxy := list . "proxy" }}
{{- include "a2a-proxy.check" (dict "context" $context "replicas" (include "ingress.mostReplicas" .)) }}
{{- include "a2a-proxy.objects" $context }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "ingress.metadata" $proxy | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy: {{- include "a2a-proxy.strategy" $context | nindent 4 }}
  selector:
    matchLabels: {{- include "ingress.selector" $proxy | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ingress.podLabels" $proxy | nindent 8 }}
      annotations: {{- merge (include "a2a-proxy.annotations" $context | fromYaml) .Values.pod.annotations | toYaml | nindent 8 }}
        {{- /* A pod is given its cloud role only when it is made. */}}
        {{- with (.Values.serviceAccount).annotations }}
        checksum/service-account: {{ toJson . | sha256sum | quote }}
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ include "a2a-proxy.gracePeriod" $context }}
      {{- if (.Values.serviceAccount).create }}
      serviceAccountName: {{ include "a2a-proxy.name" . }}
      {{- end }}
      containers: {{- include "a2a-proxy.container" $context | nindent 8 }}
      volumes: {{- include "a2a-proxy.volumes" $context | nindent 8 }}
        {{- with .Values.pod.spec.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if not (hasKey .Values.pod.spec "topologySpreadConstraints") }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "ingress.selector" $proxy | nindent 14 }}
      {{- end }}
      {{- with omit .Values.pod.spec "volumes" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
