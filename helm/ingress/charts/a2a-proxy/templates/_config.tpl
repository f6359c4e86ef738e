{{/* The proxy's config, and what follows from it. These take a chart's root context unless they say otherwise. */}}

{{- define "a2a-proxy.name" -}}
{{- $name := contains "a2a-proxy" .Release.Name | ternary .Release.Name (print .Release.Name "-a2a-proxy") -}}
{{- /* A StatefulSet's name may have 52 characters, and the ingress adds "-redis". */ -}}
{{- if gt (len $name) 46 }}{{ trunc 39 $name }}-{{ sha256sum $name | trunc 6 }}{{ else }}{{ $name }}{{ end -}}
{{- end }}

{{/* As JSON: proxy.config, with a store, a cap on its receipts, and the listeners that its agents need. */}}
{{- define "a2a-proxy.config" -}}
{{- $config := deepCopy .Values.proxy.config -}}
{{- with .Files -}}
  {{- $written := ((.Get "values.raw.yaml" | fromYaml).proxy).config | default dict -}}
  {{- include "a2a-proxy.restoreNulls" (list $config $written) -}}
{{- end -}}
{{- $listen := dict "admin" "0.0.0.0:9090" -}}
{{- $usual := dict "inbound" "0.0.0.0:8080" "outbound" (.outboundListen | default "127.0.0.1:8081") -}}
{{- $needed := pick $config "inbound" "outbound" -}}
{{- range $config.agents -}}
  {{- if or .url .gateway }}{{ $_ := set $needed "inbound" true }}{{ end -}}
  {{- if and (hasKey . "targets") (not .gateway) }}{{ $_ := set $needed "outbound" true }}{{ end -}}
{{- end -}}
{{- range $side := keys $needed }}{{ $_ := set $listen $side (get $usual $side) }}{{ end -}}
{{- range $side, $address := $listen -}}
  {{- $_ := set $config $side (merge (get $config $side | default dict) (dict "listen" $address)) -}}
{{- end -}}
{{- $_ := set $config "store" ($config.store | default "sqlite:////var/lib/a2a-proxy/store.db") -}}
{{- $isOnClaim := hasPrefix "sqlite:////var/lib/a2a-proxy/" $config.store -}}
{{- $capacity := .storeSize | default ($isOnClaim | ternary .Values.proxy.storage.size "") -}}
{{- $retention := $config.retention | default dict -}}
{{- if and $capacity (not (hasKey $retention "max_bytes")) -}}
  {{- /* The rest of the store is for owners, replay records, and receipts that are about to be pruned. */ -}}
  {{- $kibibytes := divf (mulf (include "a2a-proxy.bytes" $capacity) 0.6) 1024 | int64 -}}
  {{- $_ := set $config "retention" (set $retention "max_bytes" (printf "%dKiB" $kibibytes)) -}}
{{- end -}}
{{- toJson $config -}}
{{- end }}

{{/*
Takes a list of two mappings, and gives the first each key that it lacks and that has no value in the second.
Helm can drop such keys from a chart's own values.yaml, and a bare `allow:` would then admit everybody.
*/}}
{{- define "a2a-proxy.restoreNulls" -}}
{{- $values := first . -}}
{{- range $key, $written := last . -}}
  {{- if and (kindIs "invalid" $written) (not (hasKey $values $key)) -}}
    {{- $_ := set $values $key nil -}}
  {{- else if and (kindIs "map" $written) (kindIs "map" (get $values $key)) -}}
    {{- include "a2a-proxy.restoreNulls" (list (get $values $key) $written) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/* Takes a Kubernetes quantity, such as 8Gi, and gives its bytes. */}}
{{- define "a2a-proxy.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 -}}
{{- $_ := merge $units (dict "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50) -}}
{{- $number := regexFind `^\+?[0-9.]+([eE]\+?[0-9]+)?` . -}}
{{- if not (and $number (hasKey $units (trimPrefix $number .))) -}}
  {{- fail "proxy.storage.size must be a size such as 8Gi, since retention.max_bytes follows from it" -}}
{{- end -}}
{{- mulf $number (get $units (trimPrefix $number .)) | int64 -}}
{{- end }}

{{/* The store's URL if it is SQLite, else nothing. A variable that comes from a Secret is taken to be Redis. */}}
{{- define "a2a-proxy.sqlite" -}}
{{- $store := (include "a2a-proxy.config" . | fromJson).store -}}
{{- range .Values.proxy.env }}{{ $store = replace (printf "${%s}" .name) (.value | default "" | toString) $store }}{{ end -}}
{{- if hasPrefix "sqlite:" (lower $store) }}{{ $store }}{{ end -}}
{{- end }}

{{/* The archive's folder if it is one, else nothing. */}}
{{- define "a2a-proxy.archiveFolder" -}}
{{- $url := (.Values.proxy.config.archive).url | default "" | toString -}}
{{- range .Values.proxy.env }}{{ $url = replace (printf "${%s}" .name) (.value | default "" | toString) $url }}{{ end -}}
{{- if hasPrefix "file://" (lower $url) }}{{ substr 7 -1 $url | clean }}{{ end -}}
{{- end }}

{{/* As JSON: the ports that other pods can reach, by name. */}}
{{- define "a2a-proxy.ports" -}}
{{- $config := include "a2a-proxy.config" . | fromJson -}}
{{- $ports := dict -}}
{{- range $name, $key := dict
  "inbound" "inbound.listen" "inbound-grpc" "inbound.grpc_listen"
  "outbound" "outbound.listen" "outbound-grpc" "outbound.grpc_listen" "admin" "admin.listen" -}}
  {{- with dig (split "." $key)._0 (split "." $key)._1 "" $config | toString -}}
    {{- $port := regexFind ":[0-9]+$" . | trimPrefix ":" | required (printf "proxy.config.%s must end in a port number" $key) -}}
    {{- if not (regexMatch `^(127\.|localhost:|\[::1\])` .) }}{{ $_ := set $ports $name (atoi $port) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $ports -}}
{{- end }}

{{/* The seconds that the proxy may take to stop. */}}
{{- define "a2a-proxy.gracePeriod" -}}
{{- $limits := .Values.proxy.config.limits | default dict -}}
{{- $units := dict "ms" 0.001 "s" 1 "m" 60 "h" 3600 "d" 86400 -}}
{{- /* With an archive, it writes what is left for up to 10 seconds. */ -}}
{{- $seconds := empty .Values.proxy.config.archive | ternary 5 15 -}}
{{- range $key, $default := dict "unready" "2s" "drain" "25s" -}}
  {{- $text := dig $key $default $limits | toString | lower | nospace -}}
  {{- if not (regexMatch `^(0|[0-9]+(\.[0-9]+)?(ms|s|m|h|d))$` $text) -}}
    {{- fail (printf "proxy.config.limits.%s must be a duration such as %s, since the grace period follows from it" $key $default) -}}
  {{- end -}}
  {{- $seconds = addf $seconds (mulf (regexFind "[0-9.]+" $text) (get $units (regexFind "[a-z]+" $text | default "s"))) -}}
{{- end -}}
{{- ceil $seconds | int -}}
{{- end }}

{{/* A pod annotation that changes with the settings that a running proxy cannot reload. */}}
{{- define "a2a-proxy.annotations" -}}
{{- $config := include "a2a-proxy.config" . | fromJson -}}
{{- $fixed := pick $config "store" "store_prefix" "traces" -}}
{{- range $side, $listener := pick $config "inbound" "outbound" "admin" -}}
  {{- $_ := set $fixed $side (list $listener.listen $listener.grpc_listen (empty $listener.tls)) -}}
{{- end -}}
{{- if and ($config.inbound).grpc_listen (($config.inbound).tls).client_ca_file -}}
  {{- $_ := set $fixed "asksGrpcClientsForCertificates" true -}}
{{- end -}}
{{- with $config.archive -}}
  {{- $_ := set $fixed "archive" (pick . "url" "endpoint" "region" "access_key_id_file" "secret_access_key_file") -}}
{{- end -}}
checksum/a2a-proxy: {{ toJson $fixed | sha256sum | quote }}
{{- end }}
