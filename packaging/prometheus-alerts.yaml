# nearfar's alerts, as a Prometheus rule file. The chart's PrometheusRule is made from it. See docs/monitoring.md.
groups:
  - name: nearfar
    rules:
      - alert: NearfarDown
        expr: up{job="nearfar"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.instance }} does not answer, so new containers there may start unpinned.
          description: Look at its pod and its log. If it runs, check that Prometheus can reach its port.
          runbook_url: docs/monitoring.md#nearfardown

      - alert: NearfarNotReady
        expr: nearfar_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: New containers on {{ $labels.instance }} start unpinned.
          description: The agent is not synchronized with the runtime. Run `nearfar doctor` on the node.
          runbook_url: docs/monitoring.md#nearfarnotready

      - alert: NearfarRepliesSlow
        expr: histogram_quantile(0.99, sum without (method) (rate(nearfar_reply_seconds_bucket[10m]))) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Container starts on {{ $labels.instance }} wait {{ $value | humanizeDuration }} for nearfar.
          description: The runtime drops a plugin that takes 2 s. Check that the agent is not short of CPU.
          runbook_url: docs/monitoring.md#nearfarrepliesslow

      - alert: NearfarReconnecting
        expr: increase(nearfar_runtime_connections_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.instance }} keeps losing the runtime.
          description: The runtime's log says why it closed the connection.
          runbook_url: docs/monitoring.md#nearfarreconnecting

      - alert: NearfarFaults
        expr: increase(nearfar_faults_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.instance }} caught a bug.
          description: Its log has the traceback, and names the container if one was affected.
          runbook_url: docs/monitoring.md#nearfarfaults

      - alert: NearfarWritesFailing
        expr: increase(nearfar_write_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Cpusets on {{ $labels.instance }} cannot be written, so exclusive CPUs may be shared.
          description: Run `nearfar doctor` on the node.
          runbook_url: docs/monitoring.md#nearfarwritesfailing

      - alert: NearfarCpusetsContested
        expr: increase(nearfar_drift_repairs_total[10m]) > 10
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Something else on {{ $labels.instance }} keeps changing cpusets.
          description: "`nearfar doctor` looks for a static kubelet manager and for other plugins."
          runbook_url: docs/monitoring.md#nearfarcpusetscontested

      - alert: NearfarConfigurationRejected
        expr: nearfar_config_rejected == 1
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.instance }} cannot use its configuration.
          description: It keeps the last good one, or only observes if it had none. `nearfar status` names the line and the cause.
          runbook_url: docs/monitoring.md#nearfarconfigurationrejected

      - alert: NearfarReleased
        expr: nearfar_released == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.instance }} is released, so no container there is pinned.
          description: Run `nearfar release --undo`, or finish the uninstallation.
          runbook_url: docs/monitoring.md#nearfarreleased

      - alert: NearfarSchedulerDown
        expr: up{job="nearfar-scheduler"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The extender {{ $labels.instance }} does not answer, so new pods may wait or go unchecked.
          description: Look at its pod and its log. Its kube-scheduler does not hand over to another replica.
          runbook_url: docs/monitoring.md#nearfarschedulerdown

      - alert: NearfarSchedulerFailing
        expr: |
          max without (resource) (nearfar_scheduler_watch_failing) == 1
            or sum without (verb) (increase(nearfar_scheduler_request_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The extender {{ $labels.instance }} cannot follow the cluster, or fails the scheduler's calls.
          description: Its log has the cause. Check that the cluster has the definition of NodePlacement.
          runbook_url: docs/monitoring.md#nearfarschedulerfailing

      - alert: NearfarContainersRefused
        expr: nearfar_refused_containers > 0 unless on (instance) nearfar_observing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A hard rule keeps {{ $value }} container(s) from starting on {{ $labels.instance }}.
          description: "`nearfar status` gives each reason."
          runbook_url: docs/monitoring.md#nearfarcontainersrefused

      - alert: NearfarRequiredRuleViolated
        expr: nearfar_unmet_rules{strength="required"} > 0 unless on (instance) nearfar_observing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A running container on {{ $labels.instance }} breaks a required rule.
          description: "`nearfar status` lists it as VIOLATED."
          runbook_url: docs/monitoring.md#nearfarrequiredruleviolated

      - alert: NearfarRuleWeightLow
        expr: nearfar_rule_weight_met / (nearfar_rule_weight > 0) < 0.8 unless on (instance) nearfar_observing == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Only {{ $value | humanizePercentage }} of the rule weight on {{ $labels.instance }} is met.
          description: The node may be too full, or its exclusive containers may not be movable.
          runbook_url: docs/monitoring.md#nearfarruleweightlow

      - alert: NearfarWaitingForExclusiveCpus
        expr: nearfar_containers{mode="waiting"} > 0 unless on (instance) nearfar_observing == 1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: On {{ $labels.instance }}, {{ $value }} container(s) that should have CPUs of their own run shared.
          description: They are promoted when there is room.
          runbook_url: docs/monitoring.md#nearfarwaitingforexclusivecpus

      - alert: NearfarMemoryStranded
        expr: |
          nearfar_zone_memory_bytes{zone="machine", amount="stranded"}
            / ignoring (amount) nearfar_zone_memory_bytes{zone="machine", amount="allocatable"} > 0.25
            unless on (instance) nearfar_observing == 1
        for: 1h
        labels: {severity: info}
        annotations:
          summary: On {{ $labels.instance }}, {{ $value | humanizePercentage }} of memory is on nodes with no CPU left.
          description: "`nearfar status` shows the stranded capacity of each zone."
          runbook_url: docs/monitoring.md#nearfarmemorystranded

      - alert: NearfarCpuContention
        expr: |
          max without (mode, qos, statistic) (
            avg_over_time(nearfar_measured_cpu_wait_ratio{statistic="max", qos!="BestEffort"}[5m])
          ) > 0.25 unless on (instance) nearfar_observing == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A container on {{ $labels.instance }} waits for other containers {{ $value | humanizePercentage }} of the time.
          description: "`nearfar top` shows who waits, and `nearfar explain` names its neighbours."
          runbook_url: docs/monitoring.md#nearfarcpucontention

      - alert: NearfarTooFewCpus
        expr: |
          max without (mode, qos, statistic) (
            avg_over_time(nearfar_measured_cpu_queued_ratio{statistic="max", qos!="BestEffort"}[5m])
          ) > 0.25 and on (instance) max_over_time(nearfar_affected_containers{cause="cpus"}[5m]) > 0
            unless on (instance) nearfar_observing == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A container on {{ $labels.instance }} fills its CPUs, and has work waiting {{ $value | humanizePercentage }} of the time.
          description: "`nearfar top` shows the container. Give it more CPUs, or fewer threads."
          runbook_url: docs/monitoring.md#nearfartoofewcpus

      - alert: NearfarExclusiveCpusDisturbed
        expr: |
          max without (mode, qos, statistic) (
            avg_over_time(nearfar_measured_foreign_cpu_ratio{statistic="max"}[5m])
          ) > 0.1 unless on (instance) nearfar_observing == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: On {{ $labels.instance }}, other work takes {{ $value | humanizePercentage }} of a container's exclusive CPUs.
          description: "`nearfar top` shows the container. A quiet level keeps the host's work off its CPUs."
          runbook_url: docs/monitoring.md#nearfarexclusivecpusdisturbed
