{{- /*
Runs `a2a-proxy check` on an upgrade's files before any pod gets them. Running pods would refuse a bad
config and carry on, so the upgrade would succeed and the next pod to start would fail.
*/}}
{{- $context := include "ingress.context" . | fromJson }}
{{- $check := list . "check" }}
{{- $container := include "a2a-proxy.container" $context | fromYamlArray | first }}
{{- $container = omit $container "ports" "startupProbe" "livenessProbe" "readinessProbe" }}
{{- $_ := set $container "args" (prepend (rest $container.args) "check") }}
{{- $volumes := include "a2a-proxy.volumes" $context | fromYamlArray }}
{{- $_ := set (first (first $volumes).projected.sources).configMap "name" (print (include "a2a-proxy.name" .) "-check") }}
{{- range $volumes }}
  {{- if .persistentVolumeClaim }}{{ $_ := set (unset . "persistentVolumeClaim") "emptyDir" dict }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "ingress.metadata" $check | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data: {{- include "a2a-proxy.files" $context | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- include "ingress.metadata" $check | nindent 2 }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "ingress.podLabels" $check | nindent 8 }}
      {{- with .Values.pod.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      containers: {{- list $container | toYaml | nindent 8 }}
      volumes: {{- concat $volumes (.Values.pod.spec.volumes | default list) | toYaml | nindent 8 }}
      {{- with omit .Values.pod.spec "volumes" "topologySpreadConstraints" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
