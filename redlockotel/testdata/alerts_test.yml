# For `promtool test rules`. Samples are a minute apart.
rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: waits
    interval: 1m
    input_series:
      - {series: 'redlock_wait_duration_seconds_bucket{job="slow",le="1"}', values: 0+95x20}
      - {series: 'redlock_wait_duration_seconds_bucket{job="slow",le="2.5"}', values: 0+100x20}
      - {series: 'redlock_wait_duration_seconds_bucket{job="slow",le="+Inf"}', values: 0+100x20}
      - {series: 'redlock_wait_duration_seconds_bucket{job="quick",le="1"}', values: 0+995x20}
      - {series: 'redlock_wait_duration_seconds_bucket{job="quick",le="2.5"}', values: 0+1000x20}
      - {series: 'redlock_wait_duration_seconds_bucket{job="quick",le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: RedlockSlowWaits, eval_time: 5m}
      - alertname: RedlockSlowWaits
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: slow, severity: warning}
            exp_annotations: {summary: Over 1% of calls wait more than 1 s for a lock.}

  - name: holds
    interval: 1m
    input_series:
      - {series: 'redlock_hold_duration_seconds_bucket{job="slow",le="60"}', values: 0+95x20}
      - {series: 'redlock_hold_duration_seconds_bucket{job="slow",le="300"}', values: 0+100x20}
      - {series: 'redlock_hold_duration_seconds_bucket{job="slow",le="+Inf"}', values: 0+100x20}
      - {series: 'redlock_hold_duration_seconds_bucket{job="quick",le="60"}', values: 0+995x20}
      - {series: 'redlock_hold_duration_seconds_bucket{job="quick",le="300"}', values: 0+1000x20}
      - {series: 'redlock_hold_duration_seconds_bucket{job="quick",le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: RedlockSlowHolds, eval_time: 5m}
      - alertname: RedlockSlowHolds
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: slow, severity: warning}
            exp_annotations: {summary: Over 1% of leases are held for more than 60 s.}

  - name: thresholds
    interval: 1m
    input_series:
      - {series: 'redlock_long_waits_total{job="old"}', values: 0x19 1x30}
      - {series: 'redlock_long_waits_total{job="new"}', values: _x20 1x30}
      - {series: 'redlock_long_holds_total{job="old"}', values: 0x19 1x30}
      - {series: 'redlock_long_holds_total{job="new"}', values: _x20 1x30}
    alert_rule_test:
      - {alertname: RedlockWaitOverThreshold, eval_time: 15m}
      - {alertname: RedlockHoldOverThreshold, eval_time: 15m}
      - alertname: RedlockWaitOverThreshold
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: old, severity: warning}
            exp_annotations: &wait {summary: A call passed its wait threshold. The process's log names the lock.}
          - {exp_labels: {job: new, severity: warning}, exp_annotations: *wait}
      - alertname: RedlockHoldOverThreshold
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: old, severity: warning}
            exp_annotations: &hold {summary: A lease passed its hold threshold. The process's log names the lock.}
          - {exp_labels: {job: new, severity: warning}, exp_annotations: *hold}
      - {alertname: RedlockWaitOverThreshold, eval_time: 35m}
      - {alertname: RedlockHoldOverThreshold, eval_time: 35m}

  - name: failures
    interval: 1m
    input_series:
      - {series: 'redlock_acquisitions_total{job="failing",redlock_outcome="granted"}', values: 0+94x20}
      - {series: 'redlock_acquisitions_total{job="failing",redlock_outcome="timeout"}', values: 0+2x20}
      - {series: 'redlock_acquisitions_total{job="failing",redlock_outcome="no_quorum"}', values: 0+2x20}
      - {series: 'redlock_acquisitions_total{job="failing",redlock_outcome="error"}', values: 0+2x20}
      - {series: 'redlock_acquisitions_total{job="contended",redlock_outcome="granted"}', values: 0+10x20}
      - {series: 'redlock_acquisitions_total{job="contended",redlock_outcome="busy"}', values: 0+70x20}
      - {series: 'redlock_acquisitions_total{job="contended",redlock_outcome="canceled"}', values: 0+16x20}
      - {series: 'redlock_acquisitions_total{job="contended",redlock_outcome="timeout"}', values: 0+4x20}
      - {series: 'redlock_acquisitions_total{job="idle",redlock_outcome="timeout"}', values: 0x20}
    alert_rule_test:
      - {alertname: RedlockHighFailureRate, eval_time: 3m}
      - alertname: RedlockHighFailureRate
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: failing, severity: critical}
            exp_annotations: {summary: Over 5% of calls for a lock fail.}

  - name: lost leases
    interval: 1m
    input_series:
      - {series: 'redlock_leases_ended_total{job="from zero",redlock_outcome="lost"}', values: 0x29 1x30}
      - {series: 'redlock_leases_ended_total{job="first seen at one",redlock_outcome="lost"}', values: _x30 1x30}
      - {series: 'redlock_leases_ended_total{job="gap in scrapes",redlock_outcome="lost"}', values: 1x9 _x20 1x30}
      - {series: 'redlock_leases_ended_total{job="healthy",redlock_outcome="lost"}', values: 0x60}
      - {series: 'redlock_leases_ended_total{job="healthy",redlock_outcome="released"}', values: 0+9x60}
    alert_rule_test:
      - {alertname: RedlockLeaseLost, eval_time: 25m}
      - alertname: RedlockLeaseLost
        eval_time: 32m
        exp_alerts:
          - exp_labels: {job: from zero, redlock_outcome: lost, severity: critical}
            exp_annotations: &lost
              summary: A lease ended before it was unlocked. The process's log names the lock and the cause.
          - {exp_labels: {job: first seen at one, redlock_outcome: lost, severity: critical}, exp_annotations: *lost}
      - {alertname: RedlockLeaseLost, eval_time: 45m}

  - name: quorum
    interval: 1m
    input_series:
      - {series: 'redlock_quorum_spare{job="app",instance="a"}', values: 1x9 0x9 -1x9 2x9}
      - {series: 'redlock_quorum_spare{job="app",instance="b"}', values: 2x39}
    alert_rule_test:
      - {alertname: RedlockNoSpareNode, eval_time: 9m}
      - {alertname: RedlockNoSpareNode, eval_time: 12m}
      - alertname: RedlockNoSpareNode
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: app, severity: warning}
            exp_annotations: {summary: The quorum has no node to spare. Run redlock doctor.}
      - {alertname: RedlockNoQuorum, eval_time: 16m}
      - alertname: RedlockNoQuorum
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: app, severity: critical}
            exp_annotations: {summary: "Too few nodes can vote, so no lock is granted or renewed. Run redlock doctor."}
      - {alertname: RedlockNoSpareNode, eval_time: 31m}
      - {alertname: RedlockNoQuorum, eval_time: 31m}
