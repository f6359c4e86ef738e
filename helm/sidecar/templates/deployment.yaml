{{- $unrouted := 5 }}
{{- include "a2a-proxy.objects" . }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  strategy: {{- include "a2a-proxy.strategy" . | nindent 4 }}
  selector:
    matchLabels: {app: {{ quote .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ quote .Release.Name }}}
      annotations: {{- include "a2a-proxy.annotations" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      securityContext: {fsGroup: 65532}   # lets the proxy write to SQLite's volume
      terminationGracePeriodSeconds: {{ add $unrouted .Values.agent.stopSeconds (include "a2a-proxy.gracePeriod" .) }}
      initContainers: {{- include "a2a-proxy.sidecar" (dict "context" . "replicas" .Values.replicas) | nindent 8 }}
      containers:
        - name: agent
          image: {{ quote .Values.agent.image }}
          command: {{ toJson .Values.agent.command }}
          securityContext: {{- include "a2a-proxy.securityContext" . | nindent 12 }}
          # The kubelet cannot reach loopback, so it asks for the agent's health through the proxy.
          readinessProbe:
            httpGet: {path: /health, port: {{ int (include "a2a-proxy.ports" . | fromJson).inbound }}}
            periodSeconds: 5
            timeoutSeconds: 3
          # The agent is stopped first, so it waits until Services no longer send calls to this pod.
          lifecycle:
            preStop:
              sleep: {seconds: {{ $unrouted }}}
      volumes: {{- include "a2a-proxy.volumes" . | nindent 8 }}
