apiVersion: v2
name: agent-with-sidecar
description: An example of an agent's own chart, with the A2A trust proxy as a native sidecar
type: application
version: 0.1.0
dependencies:
  - name: a2a-proxy
    alias: proxy
    version: 0.1.0
    repository: file://../ingress/charts/a2a-proxy
