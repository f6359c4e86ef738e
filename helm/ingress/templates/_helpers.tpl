{{/* As JSON: the context for the library's templates, with the bundled Redis as the store and agentReplicas in the URLs. */}}
{{- define "ingress.context" -}}
{{- $proxy := deepCopy .Values.proxy -}}
{{- $context := dict "Release" (dict "Name" .Release.Name) "Values" (dict "proxy" $proxy) "outboundListen" "0.0.0.0:8081" -}}
{{- range $name, $pods := include "ingress.agentReplicas" . | fromJson -}}
  {{- range $key, $url := $pods.urls }}{{ $_ := set (get $proxy.config.agents $name) $key $url }}{{ end -}}
{{- end -}}
{{- if .Values.redis.enabled -}}
  {{- if $proxy.config.store }}{{ fail "set either redis.enabled or proxy.config.store" }}{{ end -}}
  {{- $_ := set $proxy.config "store" (printf "redis://:${REDIS_PASSWORD}@%s-redis:6379" (include "a2a-proxy.name" .)) -}}
  {{- $password := dict "name" "REDIS_PASSWORD" "valueFrom" (include "ingress.redisPassword" . | fromYaml) -}}
  {{- /* A full Redis stops all calls, so receipts are capped to fit it: here by count, and in the library by bytes. */ -}}
  {{- $megabytes := mul (regexFind "[0-9]+" .Values.redis.maxMemory) (hasSuffix "gb" .Values.redis.maxMemory | ternary 1024 1) -}}
  {{- $_ := set $context "storeSize" (printf "%dMi" $megabytes) -}}
  {{- $retention := $proxy.config.retention | default dict -}}
  {{- if not (hasKey $retention "max_receipts") -}}
    {{- $_ := set $proxy.config "retention" (set $retention "max_receipts" (mul $megabytes 160)) -}}
  {{- end -}}
  {{- $_ := set $proxy "env" (append $proxy.env $password) -}}
{{- end -}}
{{- toJson $context -}}
{{- end }}

{{- define "ingress.redisPassword" -}}
{{- $source := required "redis.passwordSecret is needed, as SECRET/KEY" .Values.redis.passwordSecret -}}
secretKeyRef: {name: {{ dir $source | quote }}, key: {{ base $source | quote }}}
{{- end }}

{{- define "ingress.mostReplicas" -}}
{{ .Values.autoscaling.enabled | ternary .Values.autoscaling.maxReplicas .Values.replicas | int }}
{{- end }}

{{/* The next three take a list: the root context and a component. */}}
{{- define "ingress.selector" -}}
app.kubernetes.io/name: a2a-proxy
app.kubernetes.io/instance: {{ quote (first .).Release.Name }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "ingress.metadata" -}}
name: {{ include "a2a-proxy.name" (first .) }}{{ if ne (last .) "proxy" }}-{{ last . }}{{ end }}
labels: {{- include "ingress.selector" . | nindent 2 }}
{{- end }}

{{- define "ingress.podLabels" -}}
{{ merge (include "ingress.selector" . | fromYaml) (first .).Values.pod.labels | toYaml }}
{{- end }}

{{/* As JSON: the host names that a route must send to the proxy. */}}
{{- define "ingress.hosts" -}}
{{- $config := .Values.proxy.config -}}
{{- $url := ($config.inbound).public_url | default "" | lower -}}
{{- if not (regexMatch `^https?://[a-z0-9.-]*[a-z][a-z0-9-]*(:[0-9]+)?/?$` $url) -}}
  {{- fail "an Ingress or HTTPRoute needs proxy.config.inbound.public_url to have a host name and no path" -}}
{{- end -}}
{{- $hosts := list (urlParse $url).hostname -}}
{{- range $config.agents }}{{ with .host }}{{ $hosts = append $hosts (lower .) }}{{ end }}{{ end -}}
{{- uniq $hosts | toJson -}}
{{- end }}

{{- define "ingress.servicePort" -}}
{{ empty (.Values.proxy.config.inbound).tls | ternary 80 443 }}
{{- end }}
