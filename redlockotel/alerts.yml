# Prometheus alert rules for the metrics of redlockotel. docs/monitoring.md explains each.
# The limits of 1 s, 60 s and 5% are starting points: set them from your own traffic.
groups:
  - name: redlock
    rules:
      - alert: RedlockSlowWaits
        expr: |
          histogram_quantile(0.99, sum by (job, redlock_client, redlock_group, le) (
            rate(redlock_wait_duration_seconds_bucket[5m])
          )) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of calls wait more than 1 s for a lock.

      - alert: RedlockSlowHolds
        expr: |
          histogram_quantile(0.99, sum by (job, redlock_client, redlock_group, le) (
            rate(redlock_hold_duration_seconds_bucket[5m])
          )) > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of leases are held for more than 60 s.

      # The histograms see a wait or a hold only when it ends. These two rules see one that is stuck,
      # if the client has WithThresholds. Their second halves work as in RedlockLeaseLost.
      - alert: RedlockWaitOverThreshold
        expr: |
          increase(redlock_long_waits_total[10m]) > 0
          or (redlock_long_waits_total > 0 unless last_over_time(redlock_long_waits_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: A call passed its wait threshold. The process's log names the lock.

      - alert: RedlockHoldOverThreshold
        expr: |
          increase(redlock_long_holds_total[10m]) > 0
          or (redlock_long_holds_total > 0 unless last_over_time(redlock_long_holds_total[1h] offset 10m))
        labels: {severity: warning}
        annotations:
          summary: A lease passed its hold threshold. The process's log names the lock.

      # A busy TryLock and a call that its caller canceled are not failures.
      - alert: RedlockHighFailureRate
        expr: |
          sum by (job, redlock_client, redlock_group) (
            rate(redlock_acquisitions_total{redlock_outcome=~"timeout|no_quorum|error"}[5m])
          )
          / sum by (job, redlock_client, redlock_group) (rate(redlock_acquisitions_total[5m]))
          > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of calls for a lock fail.

      # increase() misses a series whose first sample is already 1, as when a lease is lost before the
      # first scrape of a process or a group. The second half catches that. It looks back an hour so
      # that a gap in the scrapes does not make an old count look new.
      - alert: RedlockLeaseLost
        expr: |
          increase(redlock_leases_ended_total{redlock_outcome="lost"}[10m]) > 0
          or (
            redlock_leases_ended_total{redlock_outcome="lost"} > 0
            unless last_over_time(redlock_leases_ended_total{redlock_outcome="lost"}[1h] offset 10m)
          )
        labels: {severity: critical}
        annotations:
          summary: A lease ended before it was unlocked. The process's log names the lock and the cause.

      - alert: RedlockNoSpareNode
        expr: min by (job, redlock_client) (redlock_quorum_spare) <= 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The quorum has no node to spare. Run redlock doctor.

      - alert: RedlockNoQuorum
        expr: min by (job, redlock_client) (redlock_quorum_spare) < 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Too few nodes can vote, so no lock is granted or renewed. Run redlock doctor.
