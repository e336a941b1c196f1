# Prometheus rules, for a scrape job whose name has "runvitals" in it.
groups:
  - name: runvitals
    rules:
      - alert: RunvitalsAgentDown
        expr: up{job=~".*runvitals.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
      - alert: RunvitalsReadingsStale
        expr: runvitals_sample_age_seconds > 30 + 3 * runvitals_sample_interval_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} answers, but has stopped sampling"
      - alert: RunvitalsMemoryUnknown
        expr: runvitals_agent_info unless on(job, instance) runvitals_job_memory_headroom_bytes
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No source gives the memory of {{ $labels.instance }}"
      - alert: RunvitalsMemoryLow
        expr: runvitals_job_memory_headroom_bytes / runvitals_job_memory_limit_bytes < 0.05
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has under 5% of its memory left"
      - alert: RunvitalsOomKill
        expr: increase(runvitals_host_paging_oom_kills_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The OOM killer has struck on {{ $labels.instance }}"
      - alert: RunvitalsSharedMemoryFull
        expr: runvitals_host_shm_used_bytes / runvitals_host_shm_total_bytes > 0.9
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "/dev/shm on {{ $labels.instance }} is over 90% full"
      - alert: RunvitalsGpuUnknown
        expr: >-
          runvitals_driver_failing
          or (runvitals_device_info unless on(job, instance, device) runvitals_device_memory_free_bytes)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A GPU of {{ $labels.instance }} cannot be read"
      - alert: RunvitalsGpuThrottled
        expr: >-
          avg_over_time(runvitals_device_throttled_thermal[10m]) > 0.1
          or avg_over_time(runvitals_device_throttled_hardware[10m]) > 0.1
        labels: {severity: warning}
        annotations:
          summary: "Heat or its power supply slows GPU {{ $labels.index }} of {{ $labels.instance }}"
      - alert: RunvitalsGpuFaulty
        expr: >-
          runvitals_device_health_lost == 1
          or runvitals_device_health_reset_required == 1
          or runvitals_device_health_reboot_required == 1
          or runvitals_device_health_remap_failed == 1
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} is unfit for work"
      - alert: RunvitalsGpuHardwareError
        expr: >-
          increase(runvitals_device_health_hardware_xids_total[10m]) > 0
          or increase(runvitals_device_health_uncorrected_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.index }} of {{ $labels.instance }} has had a hardware error"
