{{- $context := include "ingress.context" . | fromJson }}
{{- $config := include "a2a-proxy.config" $context | fromJson }}
{{- $ports := include "a2a-proxy.ports" $context | fromJson }}
{{- /* A Service for each listener, so that a load balancer exposes only the inbound one. */}}
{{- range $side, $component := dict "inbound" "proxy" "outbound" "outbound" }}
{{- if get $ports $side }}
{{- $plain := empty (get $config $side).tls }}
---
apiVersion: v1
kind: Service
metadata: {{- include "ingress.metadata" (list $ $component) | nindent 2 }}
  {{- with and (eq $side "inbound") $.Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ eq $side "inbound" | ternary $.Values.service.type "ClusterIP" }}
  selector: {{- include "ingress.selector" (list $ "proxy") | nindent 4 }}
  ports:
    - name: {{ ternary "http" "https" $plain }}
      appProtocol: {{ ternary "http" "https" $plain }}
      port: {{ ternary 80 443 $plain }}
      targetPort: {{ $side }}
    {{- with get $ports (print $side "-grpc") }}
    - name: grpc
      appProtocol: {{ ternary "kubernetes.io/h2c" "https" $plain }}
      port: {{ int . }}
      targetPort: {{ $side }}-grpc
    {{- end }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "ingress.metadata" (list . "admin") | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "ingress.selector" (list . "proxy") | nindent 4 }}
  ports:
    - {name: admin, port: {{ int $ports.admin }}, targetPort: admin}
