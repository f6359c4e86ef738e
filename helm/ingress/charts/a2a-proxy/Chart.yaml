apiVersion: v2
name: a2a-proxy
description: Named templates that put the A2A trust proxy in a pod. Depend on it with the alias `proxy`.
type: library
version: 0.1.0
