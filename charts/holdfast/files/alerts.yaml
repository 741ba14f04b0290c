# Prometheus rules for Holdfast. docs/guides/runbook.md has an entry for each alert.
#
# A member's series must have the labels namespace, pod, engine and database, as the chart's PodMonitor gives them.
# Those without `database` are passed over, so that a second scrape of the same member does not count twice.
groups:
  - name: holdfast-databases
    rules:
      # A MongoDB member has a lag only while it sees a primary, which may be in a cluster that is not scraped.
      # One that is being made or restored has never been ready. Once the alert is on, it keeps itself on.
      - alert: HoldfastDatabaseDown
        expr: |
          group by (cluster, namespace, engine, database) (up{database!=""})
          and on (cluster, namespace, engine, database) (
            max_over_time(holdfast_member_ready{database!=""}[20m]) == 1 or ALERTS{alertname="HoldfastDatabaseDown"}
          )
          unless on (cluster, namespace, engine, database) (
            holdfast_member_primary == 1 or holdfast_member_lag_seconds or aerospike_node_up == 1 or pgbouncer_up == 1
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No member of {{ $labels.namespace }}/{{ $labels.database }} takes writes."
      - alert: HoldfastSeveralPrimaries
        expr: sum by (cluster, namespace, engine, database) (holdfast_member_primary{database!=""}) > 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} members of {{ $labels.namespace }}/{{ $labels.database }} act as the primary."
      - alert: HoldfastCommitsBlocked
        expr: group by (cluster, namespace, engine, database) (holdfast_member_commits_blocked{database!=""} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Commits to {{ $labels.namespace }}/{{ $labels.database }} wait for a standby."
      # All of an Aerospike cluster's pods are unready while any node is down or migrating.
      - alert: HoldfastMemberDown
        expr: |
          group by (cluster, namespace, engine, database, pod) (
            holdfast_member_ready{database!="", engine!="aerospike"} == 0
            or aerospike_node_up{database!=""} == 0
            or up{database!="", engine=~"postgres|pgbouncer|mongodb|mdb|opsmanager|aerospike"} == 0
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} is not ready, or does not answer."
      - alert: HoldfastMemberProblem
        expr: group by (cluster, namespace, engine, database, pod) (holdfast_member_problem{database!=""} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.namespace }}/{{ $labels.pod }} reports an error."
      - alert: HoldfastMemberWarning
        expr: group by (cluster, namespace, engine, database, pod, reason) (holdfast_member_warning{database!=""} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The agent of {{ $labels.namespace }}/{{ $labels.pod }} warns of {{ $labels.reason }}."
      - alert: HoldfastStandbyLagging
        expr: |
          group by (cluster, namespace, engine, database, pod) (
            label_replace(holdfast_member_standby_lag_bytes{database!=""} > 256 * 2^20, "pod", "$1", "standby", "(.+)")
            or holdfast_member_lag_seconds{database!=""} > 60
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} is far behind its primary."
      - alert: HoldfastPrimaryFlapping
        expr: max by (cluster, namespace, engine, database) (changes(holdfast_member_epoch{database!=""}[30m])) > 4
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} has had {{ $value }} elections in 30 minutes."
      # The gauge stays until the pod restarts, and the alert for an hour.
      - alert: HoldfastLogDiscarded
        expr: |
          max by (cluster, namespace, engine, database, pod) (
            holdfast_member_discarded_bytes{database!=""} > 0
            unless holdfast_member_discarded_bytes == holdfast_member_discarded_bytes offset 1h
          )
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} gave up {{ $value | humanize1024 }}B of log when it rejoined."
      - alert: HoldfastVolumeNearlyFull
        expr: |
          max by (cluster, namespace, engine, database, pod) (
            holdfast_member_volume_used_bytes{database!=""} / (holdfast_member_volume_bytes > 0)
          ) > 0.85
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is {{ $value | humanizePercentage }} full."
      - alert: HoldfastVolumeFull
        expr: |
          max by (cluster, namespace, engine, database, pod) (
            holdfast_member_volume_used_bytes{database!=""} / (holdfast_member_volume_bytes > 0)
          ) > 0.95
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The volume of {{ $labels.namespace }}/{{ $labels.pod }} is {{ $value | humanizePercentage }} full."
      - alert: HoldfastConnectionsNearLimit
        expr: |
          (
            sum by (cluster, namespace, engine, database, pod) (pg_stat_database_numbackends{database!=""})
            / sum by (cluster, namespace, engine, database, pod) (pg_settings_max_connections)
            or
            sum by (cluster, namespace, engine, database, pod) (mongodb_connections{database!="", state="current"})
            / sum by (cluster, namespace, engine, database, pod) (mongodb_connections{state=~"current|available"})
            or
            sum by (cluster, namespace, engine, database, pod) (
              pgbouncer_pools_client_active_connections{database!=""} + pgbouncer_pools_client_waiting_connections
            )
            / sum by (cluster, namespace, engine, database, pod) (pgbouncer_config_max_client_connections)
          ) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} uses {{ $value | humanizePercentage }} of its connections."
      - alert: HoldfastTransactionIdsAging
        expr: |
          max by (cluster, namespace, engine, database) (
            holdfast_postgres_xid_age{database!=""} > 5e8 or holdfast_postgres_multixact_age{database!=""} > 5e8
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Vacuum has not frozen the oldest rows of {{ $labels.namespace }}/{{ $labels.database }}."
      - alert: HoldfastWraparoundNear
        expr: |
          max by (cluster, namespace, engine, database) (
            holdfast_postgres_xid_age{database!=""} > 1.5e9 or holdfast_postgres_multixact_age{database!=""} > 1.5e9
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} will soon stop taking writes, to avoid a wraparound."
      - alert: HoldfastSessionsBlocked
        expr: |
          max by (cluster, namespace, engine, database, pod) (holdfast_postgres_longest_blocked_seconds{database!=""}) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A session on {{ $labels.namespace }}/{{ $labels.pod }} has waited for a lock for over 5 minutes."
      - alert: HoldfastLongTransaction
        expr: |
          max by (cluster, namespace, engine, database, pod) (holdfast_postgres_oldest_transaction_seconds{database!=""}) > 3600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A transaction on {{ $labels.namespace }}/{{ $labels.pod }} has been open for over an hour."
      - alert: HoldfastPreparedTransactionOld
        expr: |
          max by (cluster, namespace, engine, database) (holdfast_postgres_oldest_prepared_seconds{database!=""}) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A prepared transaction in {{ $labels.namespace }}/{{ $labels.database }} is over 15 minutes old."
      - alert: HoldfastVacuumHeldBack
        expr: |
          max by (cluster, namespace, engine, database) (holdfast_postgres_vacuum_horizon_age{database!=""}) > 5e7
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps vacuum from removing dead rows in {{ $labels.namespace }}/{{ $labels.database }}."
      - alert: HoldfastAutovacuumSaturated
        expr: |
          max by (cluster, namespace, engine, database, pod) (holdfast_postgres_autovacuum_workers{database!=""})
          >= max by (cluster, namespace, engine, database, pod) (pg_settings_autovacuum_max_workers)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Every autovacuum worker of {{ $labels.namespace }}/{{ $labels.pod }} has been busy for 30 minutes."
      - alert: HoldfastCheckpointsFrequent
        expr: |
          sum by (cluster, namespace, engine, database, pod) (
            increase(holdfast_postgres_checkpoints_requested_total{database!=""}[10m])
          ) > 15
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.pod }} writes so much WAL that it checkpoints more than once a minute."
      # A switchover or a failover holds clients back too, but not for this long.
      - alert: HoldfastPoolerClientsWaiting
        expr: max by (cluster, namespace, engine, database, pod) (pgbouncer_pools_client_maxwait_seconds{database!=""}) >= 5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A client of {{ $labels.namespace }}/{{ $labels.pod }} has waited {{ $value }} s for a connection."
      - alert: HoldfastAerospikeWritesStopped
        expr: |
          group by (cluster, namespace, engine, database, ns) (
            aerospike_namespace_stop_writes{database!=""} == 1
            or aerospike_namespace_clock_skew_stop_writes{database!=""} == 1
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} refuses writes to its namespace {{ $labels.ns }}."
      - alert: HoldfastAerospikePartitionsUnavailable
        expr: |
          group by (cluster, namespace, engine, database, ns) (
            aerospike_namespace_unavailable_partitions{database!=""} > 0
            or aerospike_namespace_dead_partitions{database!=""} > 0
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} cannot serve all of its namespace {{ $labels.ns }}."
      - alert: HoldfastAerospikeClusterSplit
        expr: |
          min by (cluster, namespace, engine, database) (aerospike_node_stats_cluster_size{database!=""})
          < sum by (cluster, namespace, engine, database) (aerospike_node_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The running nodes of {{ $labels.namespace }}/{{ $labels.database }} do not form one cluster."

  - name: holdfast-backups
    rules:
      - alert: HoldfastBackupsFailing
        expr: sum by (cluster, namespace, job, controller) (holdfast_databases_with_backups{state="failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Databases of the API {{ $labels.controller }} whose backups fail: {{ $value }}."
      # Only a primary has the series below. The window's end is 0 while there is no window.
      - alert: HoldfastBackupBehind
        expr: |
          time() - (max by (cluster, namespace, engine, database) (holdfast_backup_window_end_seconds{database!=""}) > 0)
          > 10 * 60
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The last {{ $value | humanizeDuration }} of {{ $labels.namespace }}/{{ $labels.database }} cannot be restored."
      - alert: HoldfastNothingToRestore
        expr: max by (cluster, namespace, engine, database) (holdfast_backup_window_end_seconds{database!=""}) == 0
        for: 2h
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} asks for backups, and has none."
      - alert: HoldfastBaseCopyOld
        expr: |
          time() - (max by (cluster, namespace, engine, database) (holdfast_backup_last_copy_seconds{database!=""}) > 0)
          > 8 * 24 * 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The last base copy of {{ $labels.namespace }}/{{ $labels.database }} is {{ $value | humanizeDuration }} old."
      - alert: HoldfastBackupLogGap
        expr: sum by (cluster, namespace, engine, database) (increase(holdfast_backup_log_gaps_total{database!=""}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.database }} lost a stretch of log before it reached the bucket."

  - name: holdfast-operator
    rules:
      - alert: HoldfastOperatorDown
        expr: max by (cluster, namespace, job) (holdfast_leader) == 0 or absent(holdfast_leader)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of Holdfast leads. Databases still serve and fail over.
      - alert: HoldfastDatabasesStalled
        expr: sum by (cluster, namespace, job, controller) (holdfast_databases_stalled) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Databases of the API {{ $labels.controller }} that need a person: {{ $value }}."
      # A pod that does not run is no target, so only the operator can tell of it.
      - alert: HoldfastDatabasesNotReady
        expr: sum by (cluster, namespace, job, controller) (holdfast_databases{phase="NotReady"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Databases of the API {{ $labels.controller }} that accept no connections: {{ $value }}."
      - alert: HoldfastMembersNotScraped
        expr: |
          group by (cluster, engine) (
            label_replace(holdfast_databases{phase=~"Ready|Running|Completed"} > 0, "engine", "$1", "controller", "(.+)")
          )
          unless on (cluster, engine) holdfast_member_ready{database!=""}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "No member of the API {{ $labels.engine }} is scraped, so its databases' alerts cannot fire."
      - alert: HoldfastReconcilesFailing
        expr: |
          sum by (cluster, namespace, job, controller) (rate(holdfast_reconciles_total{result="error"}[10m]))
          / sum by (cluster, namespace, job, controller) (rate(holdfast_reconciles_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the reconciles of {{ $labels.controller }} fail."
      - alert: HoldfastWatchFailing
        expr: sum by (cluster, namespace, job, kind) (rate(holdfast_watch_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Holdfast cannot watch {{ $labels.kind }}."
      - alert: HoldfastQueueBacklog
        expr: max by (cluster, namespace, job, controller) (holdfast_queue_depth) > 100
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects wait for the controller {{ $labels.controller }}."
      - alert: HoldfastShardObjectsUnowned
        expr: max by (cluster, configuration) (holdfast_shard_unowned_objects) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Objects of the ShardConfiguration {{ $labels.configuration }} that have no live owner: {{ $value }}."
      - alert: HoldfastBudgetsFailing
        expr: |
          group by (cluster, job) (
            pdb_operator_compliance_status{reason=~"creation_failed|update_failed"}
            or pdb_operator_circuit_breaker_open == 1
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Holdfast cannot write some disruption budgets.
