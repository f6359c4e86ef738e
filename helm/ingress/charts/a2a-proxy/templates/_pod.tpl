{{/* The parts of a pod that runs the proxy. These take a chart's root context unless they say otherwise. */}}

{{/* An item of initContainers. Takes `context`, and `replicas`: the most pods that may run. */}}
{{- define "a2a-proxy.sidecar" -}}
{{- if not (and .context (hasKey . "replicas")) -}}
  {{- fail `a2a-proxy.sidecar takes (dict "context" . "replicas" COUNT)` -}}
{{- end -}}
{{- include "a2a-proxy.check" . -}}
{{ include "a2a-proxy.container" .context }}
  restartPolicy: Always
{{- end }}

{{- define "a2a-proxy.container" -}}
{{- $config := include "a2a-proxy.config" . | fromJson -}}
{{- $ports := include "a2a-proxy.ports" . | fromJson -}}
{{- $admin := printf "port: %d, scheme: %s" (int $ports.admin) (empty $config.admin.tls | ternary "HTTP" "HTTPS") -}}
- name: a2a-proxy
  image: {{ quote .Values.proxy.image }}
  args: [serve, -c, /etc/a2a-proxy/a2a-proxy.yaml]
  {{- with .Values.proxy.env }}
  env: {{- toYaml . | nindent 4 }}
  {{- end }}
  ports:
    {{- range $name, $port := $ports }}
    - {name: {{ $name }}, containerPort: {{ int $port }}}
    {{- end }}
  startupProbe:
    httpGet: {path: /healthz, {{ $admin }}}
    periodSeconds: 1
    failureThreshold: 120
  livenessProbe:
    httpGet: {path: /healthz, {{ $admin }}}
    timeoutSeconds: 5
    failureThreshold: 6
  readinessProbe:
    httpGet: {path: /readyz, {{ $admin }}}
    periodSeconds: 5
    timeoutSeconds: 3
  resources: {{- toYaml .Values.proxy.resources | nindent 4 }}
  securityContext: {{- include "a2a-proxy.securityContext" . | nindent 4 }}
  terminationMessagePolicy: FallbackToLogsOnError
  volumeMounts:
    - {name: a2a-proxy-config, mountPath: /etc/a2a-proxy, readOnly: true}
    {{- if include "a2a-proxy.sqlite" . }}
    - {name: a2a-proxy-data, mountPath: /var/lib/a2a-proxy}
    {{- end }}
    {{- if .Values.proxy.archiveClaim }}
    - {name: a2a-proxy-archive, mountPath: {{ include "a2a-proxy.archiveFolder" . | quote }}}
    {{- end }}
    {{- if not (include "a2a-proxy.hasOwnTmp" .) }}
    - {name: a2a-proxy-tmp, mountPath: /tmp}
    {{- end }}
    {{- with .Values.proxy.volumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- define "a2a-proxy.hasOwnTmp" -}}
{{- range .Values.proxy.volumeMounts }}{{ if eq (clean .mountPath) "/tmp" }}true{{ end }}{{ end -}}
{{- end }}

{{- define "a2a-proxy.securityContext" -}}
runAsNonRoot: true
readOnlyRootFilesystem: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Items of volumes. Config and keys share one, so that the kubelet swaps them together. */}}
{{- define "a2a-proxy.volumes" -}}
- name: a2a-proxy-config
  projected:
    sources:
      - configMap: {name: {{ include "a2a-proxy.name" . }}}
      {{- range $file, $source := .Values.proxy.secrets }}
      - secret: {name: {{ dir $source | quote }}, items: [{key: {{ base $source | quote }}, path: {{ quote $file }}}]}
      {{- end }}
      {{- range $file, $audience := .Values.proxy.serviceAccountTokens }}
      - serviceAccountToken: {path: {{ quote $file }}, audience: {{ quote $audience }}}
      {{- end }}
      {{- if .Values.proxy.serviceAccountTokens }}
      - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: kubernetes-ca.crt}]}
      {{- end }}
{{- if include "a2a-proxy.sqlite" . }}
- name: a2a-proxy-data
  persistentVolumeClaim: {claimName: {{ include "a2a-proxy.name" . }}}
{{- end }}
{{- with .Values.proxy.archiveClaim }}
- name: a2a-proxy-archive
  persistentVolumeClaim: {claimName: {{ quote . }}}
{{- end }}
{{- if not (include "a2a-proxy.hasOwnTmp" .) }}
{{- /* Large answers wait here for slow readers. In memory they would count against the container's limit. */}}
- name: a2a-proxy-tmp
  emptyDir: {}
{{- end }}
{{- end }}

{{/* A Deployment's strategy. A new pod cannot take SQLite's volume until the old one has let it go. */}}
{{- define "a2a-proxy.strategy" -}}
{{- if include "a2a-proxy.sqlite" . -}}
type: Recreate
{{- else -}}
type: RollingUpdate
rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
{{- end }}
{{- end }}

{{/* The objects that the volumes name. */}}
{{- define "a2a-proxy.objects" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "a2a-proxy.name" . }}
data: {{- include "a2a-proxy.files" . | nindent 2 }}
{{- if include "a2a-proxy.sqlite" . }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ include "a2a-proxy.name" . }}
  annotations:
    helm.sh/resource-policy: keep
spec: {{- include "a2a-proxy.claim" . | nindent 2 }}
{{- end }}
{{- end }}

{{- define "a2a-proxy.files" -}}
{{- $files := dict "a2a-proxy.yaml" (include "a2a-proxy.config" . | fromJson | toYaml | printf "%s\n") -}}
{{- range $name, $content := .Values.proxy.files -}}
  {{- $_ := set $files $name (kindIs "string" $content | ternary $content (toYaml $content | printf "%s\n")) -}}
{{- end -}}
{{- toYaml $files -}}
{{- end }}

{{- define "a2a-proxy.claim" -}}
accessModes: [ReadWriteOnce]
resources:
  requests: {storage: {{ quote .Values.proxy.storage.size }}}
{{- with .Values.proxy.storage.className }}
storageClassName: {{ quote . }}
{{- end }}
{{- end }}
