{{- /* `helm upgrade --reuse-values` from an older chart has no `serviceAccount`. */}}
{{- if (.Values.serviceAccount).create }}
{{- if .Values.pod.spec.serviceAccountName }}{{ fail "set either serviceAccount.create or pod.spec.serviceAccountName" }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "ingress.metadata" (list . "proxy") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- else if (.Values.serviceAccount).annotations }}
{{- fail "serviceAccount.annotations needs serviceAccount.create" }}
{{- end }}
