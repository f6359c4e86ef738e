{{- if .Values.redis.enabled }}
{{- $redis := list . "redis" }}
apiVersion: v1
kind: Service
metadata: {{- include "ingress.metadata" $redis | nindent 2 }}
spec:
  selector: {{- include "ingress.selector" $redis | nindent 4 }}
  ports:
    - {name: redis, port: 6379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "ingress.metadata" $redis | nindent 2 }}
spec:
  serviceName: {{ include "a2a-proxy.name" . }}-redis
  selector:
    matchLabels: {{- include "ingress.selector" $redis | nindent 6 }}
  template:
    metadata:
      labels: {{- include "ingress.podLabels" $redis | nindent 8 }}
      {{- with .Values.pod.annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          command: [redis-server]
          args: [
            --dir, /data, --appendonly, "yes", --save, "",
            --maxmemory, {{ .Values.redis.maxMemory }}, --maxmemory-policy, noeviction,
            --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {{- include "ingress.redisPassword" . | nindent 16 }}
          ports:
            - {name: redis, containerPort: 6379}
          # No liveness probe: it could kill a server that is still loading its data.
          readinessProbe:
            exec: {command: [redis-cli, -e, ping]}
            periodSeconds: 5
            timeoutSeconds: 3
          resources: {{- toYaml .Values.redis.resources | nindent 12 }}
          securityContext: {{- include "a2a-proxy.securityContext" . | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
      {{- with omit .Values.pod.spec "volumes" "initContainers" "topologySpreadConstraints" }}
      {{- toYaml . | nindent 6 }}
      {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "a2a-proxy.claim" . | nindent 8 }}
{{- end }}
