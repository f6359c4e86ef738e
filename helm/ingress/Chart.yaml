apiVersion: v2
name: a2a-proxy-ingress
description: The A2A trust proxy as one entrance for a fleet of agents
type: application
version: 0.1.0
dependencies:
  - {name: a2a-proxy, alias: proxy, version: 0.1.0}
