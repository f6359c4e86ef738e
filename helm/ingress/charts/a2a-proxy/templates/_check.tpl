{{/* Fails on values whose pods could not start, or could not keep the proxy's promises. Takes `context` and `replicas`. */}}
{{- define "a2a-proxy.check" -}}
{{- $proxy := .context.Values.proxy -}}
{{- $config := include "a2a-proxy.config" .context | fromJson -}}
{{- $ports := include "a2a-proxy.ports" .context | fromJson -}}
{{- $_ := required "proxy.image is needed: no image is published, so build one from the Dockerfile" $proxy.image -}}
{{- if not $config.agents }}{{ fail "proxy.config.agents needs at least one agent" }}{{ end -}}

{{- with include "a2a-proxy.sqlite" .context -}}
  {{- if gt (int $.replicas) 1 -}}
    {{- fail (printf "%d replicas cannot share SQLite, and each would admit a replay: use Redis, or one replica" (int $.replicas)) -}}
  {{- end -}}
  {{- if not (hasPrefix "sqlite:////" (lower .)) -}}
    {{- fail "proxy.config.store would be in a read-only folder: leave it out to get SQLite on a volume" -}}
  {{- end -}}
{{- end -}}
{{- range $key, $hasPassword := dict
  "store" (regexMatch `://[^/@]*:[^/@$][^/@]*@|password=[^$]` $config.store)
  "network.proxy" (regexReplaceAll `^\w+://` (toString ($config.network).proxy) "" | regexMatch `:[^$@].*@`) -}}
  {{- if $hasPassword -}}
    {{- fail (printf "proxy.config.%s would put a password in a ConfigMap: write ${VARIABLE}, and set that from a Secret in proxy.env" $key) -}}
  {{- end -}}
{{- end -}}
{{- include "a2a-proxy.checkArchive" .context -}}

{{- if and $ports.inbound (not $config.inbound.public_url) -}}
  {{- fail "proxy.config.inbound.public_url is needed: cards send callers to it" -}}
{{- end -}}
{{- if not $ports.admin }}{{ fail "proxy.config.admin.listen cannot be on loopback: the probes use it" }}{{ end -}}
{{- range $name, $agent := $config.agents -}}
  {{- if not .key_file -}}
    {{- fail (printf "proxy.config.agents.%s.key_file is needed: name a file of proxy.secrets" $name) -}}
  {{- end -}}
  {{- if and $ports.outbound (hasKey . "targets") (not .gateway) (not (.targets).token_file) -}}
    {{- fail (printf "proxy.config.agents.%s.targets.token_file is needed: other pods reach the outbound listener" $name) -}}
  {{- end -}}
{{- end -}}
{{- range $file := keys $proxy.files -}}
  {{- if hasKey $proxy.secrets $file }}{{ fail (printf "%s is in both proxy.files and proxy.secrets" $file) }}{{ end -}}
{{- end -}}
{{- with $proxy.serviceAccountTokens -}}
  {{- /* From here on these count as given. */ -}}
  {{- $proxy = deepCopy $proxy -}}
  {{- range $file := append (keys .) "kubernetes-ca.crt" -}}
    {{- if or (hasKey $proxy.secrets $file) (hasKey $proxy.files $file) -}}
      {{- fail (printf "%s comes from proxy.serviceAccountTokens, so it cannot be in proxy.files or proxy.secrets" $file) -}}
    {{- end -}}
    {{- $_ := set $proxy.secrets $file "" -}}
  {{- end -}}
{{- end -}}
{{- include "a2a-proxy.checkReferences" (dict "proxy" $proxy "at" "proxy.config" "value" $config) -}}
{{- end }}

{{/* An archive's folder must be on a volume that the values give. Takes a chart's root context. */}}
{{- define "a2a-proxy.checkArchive" -}}
{{- $proxy := .Values.proxy -}}
{{- with include "a2a-proxy.archiveFolder" . -}}
  {{- $folder := print . "/" -}}
  {{- if or (not (isAbs .)) (eq . "/") (hasPrefix "/etc/a2a-proxy/" $folder) -}}
    {{- fail "proxy.config.archive.url would be in a read-only folder: write file:///var/lib/a2a-archive" -}}
  {{- end -}}
  {{- $isMounted := or $proxy.archiveClaim (and (include "a2a-proxy.sqlite" $) (hasPrefix "/var/lib/a2a-proxy/" $folder)) -}}
  {{- range $proxy.volumeMounts -}}
    {{- $isMounted = or $isMounted (and (not .readOnly) (hasPrefix (print (clean .mountPath) "/") $folder)) -}}
  {{- end -}}
  {{- if not $isMounted }}{{ fail "proxy.config.archive.url is on no volume: name a claim in proxy.archiveClaim" }}{{ end -}}
{{- else -}}
  {{- if $proxy.archiveClaim }}{{ fail "proxy.archiveClaim needs a file:/// URL as proxy.config.archive.url" }}{{ end -}}
{{- end -}}
{{- end }}

{{/* Every variable and relative file that `value` names, at any depth, must be given. */}}
{{- define "a2a-proxy.checkReferences" -}}
{{- if or (kindIs "map" .value) (kindIs "slice" .value) -}}
  {{- range $key, $value := .value -}}
    {{- include "a2a-proxy.checkReferences" (dict "proxy" $.proxy "at" (printf "%s.%v" $.at $key) "value" $value) -}}
  {{- end -}}
{{- else if kindIs "string" .value -}}
  {{- $given := list -}}
  {{- range .proxy.env }}{{ $given = append $given (printf "${%s}" .name) }}{{ end -}}
  {{- range regexFindAll `\$\{\w+\}` (replace "$${" "" .value) -1 -}}
    {{- if not (has . $given) }}{{ fail (printf "%s names %s, which is not in proxy.env" $.at .) }}{{ end -}}
  {{- end -}}
  {{- if and (regexMatch `[._]file$|\.other_key_files(\.[0-9]+)?$` .at) (not (regexMatch `\.jwt(\.[0-9]+)?\.claims\.` .at)) (not (regexMatch `^/|^sha256:|\$\{` .value)) (not (hasKey .proxy.secrets (clean .value))) -}}
    {{- /* Not quoted in the message, since people paste a key where its file's name belongs. */ -}}
    {{- if not (regexMatch `\.(cert_file|ca_file|client_ca_file|jwks_file|registry\.file)$` .at) -}}
      {{- fail (printf "%s names a file that is not in proxy.secrets" .at) -}}
    {{- else if not (hasKey .proxy.files (clean .value)) -}}
      {{- fail (printf "%s names a file that is in neither proxy.files nor proxy.secrets" .at) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- end }}
