{{/*
As JSON, for each agent of agentReplicas: the headless Service that lists its pods, and its `url` and
`card_url` at that Service.
*/}}
{{- define "ingress.agentReplicas" -}}
{{- $found := dict -}}
{{- range $name, $given := .Values.agentReplicas }}{{ if or $given (kindIs "map" $given) -}}
  {{- $at := print "agentReplicas." $name -}}
  {{- $agent := get ($.Values.proxy.config.agents | default dict) $name | default dict -}}
  {{- $form := `^(?i)https?://[a-z0-9-]+(\.[a-z0-9-]+(\.svc(\.[a-z0-9.-]*)?)?)?(:[0-9]+)?(/.*)?$` -}}
  {{- if not (regexMatch $form (toString $agent.url)) -}}
    {{- fail (printf "%s needs proxy.config.agents.%s.url to name one Service, as http://SERVICE:PORT or http://SERVICE.NAMESPACE:PORT does" $at $name) -}}
  {{- end -}}
  {{- $url := urlParse $agent.url -}}
  {{- $host := lower $url.hostname | splitList "." -}}
  {{- $namespace := rest $host | first | default $.Release.Namespace -}}
  {{- $port := regexFind `:[0-9]+$` $url.host | trimPrefix ":" | default (eq $url.scheme "https" | ternary 443 80) | int -}}
  {{- $pods := merge dict (kindIs "map" $given | ternary $given dict) -}}
  {{- if not $pods.selector -}}
    {{- $pods = include "ingress.podsBehind" (dict "at" $at "service" (first $host) "namespace" $namespace "port" $port "given" $pods) | fromJson -}}
  {{- end -}}
  {{- $port = $pods.port | default $port | int -}}

  {{- $service := printf "%s-pods-%s" (include "a2a-proxy.name" $) $name -}}
  {{- if not (regexMatch `^[a-z0-9-]{1,62}[a-z0-9]$` $service) -}}
    {{- $service = printf "%s-%s" (regexReplaceAll `[^a-z0-9-]` (lower $service) "-" | trunc 56) (sha256sum $service | trunc 6) -}}
  {{- end -}}
  {{- $origin := printf "%s://%s:%d" $url.scheme (prepend (rest $host) $service | join ".") $port -}}
  {{- $urls := dict "url" (print "dns+" $origin (regexReplaceAll `^\w+://[^/]*` $agent.url "")) -}}
  {{- if and $agent.card_url (eq (urlParse (toString $agent.card_url)).host $url.host) -}}
    {{- $_ := set $urls "card_url" (print $origin (regexReplaceAll `^\w+://[^/?]*` $agent.card_url "")) -}}
  {{- end -}}
  {{- $_ := set $found $name (dict "name" $service "namespace" $namespace "selector" $pods.selector "port" $port "urls" $urls) -}}
{{- end }}{{ end -}}
{{- toJson $found -}}
{{- end }}

{{/* As JSON: the `selector` of a Service in the cluster, and the pods' own `port` behind one of its ports. */}}
{{- define "ingress.podsBehind" -}}
{{- $spec := (lookup "v1" "Service" .namespace .service).spec -}}
{{- if not ($spec).selector -}}
  {{- fail (printf "%s found no Service %s with a selector in the namespace %s (helm template finds none): write {selector: LABELS, port: N} for its pods" .at .service .namespace) -}}
{{- end -}}
{{- $port := .given.port -}}
{{- range $entry := $spec.ports }}{{ if and (not $port) (eq (int $entry.port) $.port) -}}
  {{- if kindIs "string" $entry.targetPort -}}
    {{- /* Only the Service's endpoints say which number a named port has. */ -}}
    {{- range (lookup "discovery.k8s.io/v1" "EndpointSlice" $.namespace "").items -}}
      {{- if eq (get (.metadata.labels | default dict) "kubernetes.io/service-name") $.service -}}
        {{- range .ports }}{{ if eq (.name | default "") ($entry.name | default "") }}{{ $port = .port }}{{ end }}{{ end -}}
      {{- end -}}
    {{- end -}}
  {{- else }}{{ $port = $entry.targetPort }}{{ end -}}
{{- end }}{{ end -}}
{{- if not $port -}}
  {{- fail (printf "%s found no pod's port behind the port %d of the Service %s: write {port: N}" .at .port .service) -}}
{{- end -}}
{{- toJson (dict "selector" $spec.selector "port" $port) -}}
{{- end }}
