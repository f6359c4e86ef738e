groups:
  - name: a2a-proxy
    rules:
      - alert: A2AProxyDown
        expr: up == 0 and on (job, instance) max_over_time(a2a_proxy_build_info[1d])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          description: Read its log. A proxy that cannot start prints the cause and exits.

      - alert: A2AProxyGone
        expr: |
          max by (namespace, job) (max_over_time(a2a_proxy_build_info[1h]))
            unless max by (namespace, job) (a2a_proxy_build_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.job }} is up."
          description: Its agents cannot be reached. The alert ends by itself an hour after the last replica went.

      - alert: A2AProxyStoreDown
        expr: min by (namespace, job) (a2a_proxy_store_up) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} cannot write to its store, and refuses calls."
          description: The log line `store down` has the cause. If the store is nearly full, `nothing to prune` says what to change. The proxy recovers when the store does.

      - alert: A2AProxyRegistryDown
        expr: min by (namespace, job, kind) (a2a_proxy_registry_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot read its {{ $labels.kind }} registry."
          description: The log line `registry down` has the cause. The last records of a file stay in use. Those of an HTTP registry do so for registry.max_stale, and calls are then refused.

      - alert: A2AProxyPruningFails
        expr: sum by (namespace, job) (rate(a2a_proxy_prune_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot prune its receipts."
          description: The log line `pruning failed` has the cause. The store grows until it is full, and calls are then refused.

      - alert: A2AProxyArchiveFails
        expr: max by (namespace, job) (a2a_proxy_archive_failing) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} cannot write to its archive."
          description: The log line `archive down` has the cause. Receipts wait in the store and bodies in memory, until either is full.

      - alert: A2AProxyArchiveBehind
        expr: |
          max by (namespace, job) (a2a_proxy_archive_lag_seconds) > 900
            unless max by (namespace, job) (a2a_proxy_archive_failing) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The archive of {{ $labels.job }} is over 15 minutes behind."
          description: No write has failed, so the archive is slow or has a backlog. The store keeps what waits, past its retention.

      - alert: A2AProxyReceiptsLost
        expr: sum by (namespace, job) (increase(a2a_proxy_archive_receipts_lost_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} pruned receipts that were not archived."
          description: The audit trail has a gap, which `receipts verify` names. Repair the archive, and raise retention.max_bytes or give the store more room.

      - alert: A2AProxyBodiesDropped
        expr: sum by (namespace, job) (increase(a2a_proxy_archive_bodies_dropped_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} did not keep the bodies of some calls."
          description: Their receipts are not affected. Repair the archive, or raise archive.buffer and the memory limit.

      - alert: A2AProxyAgentReplicaDown
        expr: max by (namespace, job, agent) (a2a_proxy_agent_replicas{state="down"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} passes over a replica of {{ $labels.agent }}."
          description: The log line `replica down` has its address and the cause. Its conversations fail unless the replicas share their tasks.

      - alert: A2AProxyConfigRejected
        expr: min by (namespace, job) (a2a_proxy_config_ok) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} refused a changed config, and runs an older one."
          description: The log line `reload failed` has the cause. A replica that restarts may fail to start.

      - alert: A2AProxyCallsFailing
        expr: |
          sum by (namespace, job, side, agent) (rate(a2a_proxy_calls_total{outcome=~"AGENT_NOT_LIVE|AGENT_TIMEOUT|AGENT_UNREACHABLE|IDENTITY_MISMATCH|INTERNAL_ERROR|INVALID_AGENT_RESPONSE|OUTCOME_UNKNOWN|OVERLOADED|POLICY_UNAVAILABLE|REGISTRY_UNAVAILABLE|RESPONSE_NOT_VERIFIED|STORE_UNAVAILABLE"}[5m]))
            / sum by (namespace, job, side, agent) (rate(a2a_proxy_calls_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 5% of the {{ $labels.side }} calls of {{ $labels.agent }} fail."
          description: These are refusals with a 5xx status. Their `outcome` says whether an agent, the registry or the proxy is at fault.

      - alert: A2AProxyOverloaded
        expr: sum by (namespace, job) (rate(a2a_proxy_calls_total{outcome="OVERLOADED"}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} turns calls away as OVERLOADED."
          description: Add replicas, or raise limits.calls or limits.buffered.

      - alert: A2AProxyBusy
        expr: rate(a2a_proxy_process_cpu_seconds_total[5m]) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses nearly all of its one core."
          description: Add replicas. More cores do not help one process.

      - alert: A2AProxyBadSignatures
        expr: |
          sum by (namespace, job, agent) (rate(a2a_proxy_calls_total{outcome=~"PROOF_STRIPPED|REPLAYED|SIGNATURE_EXPIRED|SIGNATURE_INVALID|WRONG_AUDIENCE"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} gets more than one bad or replayed signature a second."
          description: Look for a wrong clock, a hop that alters or retries requests, or an attack.

      # A series is born with its first call, which increase() does not see.
      - alert: A2AProxyFault
        expr: |
          count by (namespace, job) (
            increase(a2a_proxy_calls_total{outcome="INTERNAL_ERROR"}[15m]) > 0
            or (a2a_proxy_calls_total{outcome="INTERNAL_ERROR"} unless a2a_proxy_calls_total{outcome="INTERNAL_ERROR"} offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} hit a bug of its own."
          description: Report the log line `fault`.

      - alert: A2AProxyLogsDropped
        expr: delta(a2a_proxy_log_lines_dropped[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines."
          description: Whatever reads its standard error is too slow. Receipts are not affected.
