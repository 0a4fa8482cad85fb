# Alerts on the metrics of loopscope/prometheus. The limits are starting points: set them from your latency goals.
groups:
  - name: loopscope
    rules:
      - alert: EventLoopSaturated
        expr: |
          sum without (state) (rate(loopscope_loop_seconds_total{state="active"}[5m]))
            / sum without (state) (rate(loopscope_loop_seconds_total[5m])) > 0.9
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The event loop of {{ $labels.instance }} is {{ $value | humanizePercentage }} busy"

      - alert: EventLoopDelayHigh
        expr: histogram_quantile(0.99, rate(loopscope_delay_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The p99 event-loop delay of {{ $labels.instance }} is {{ $value | humanizeDuration }}"

      - alert: EventLoopStalling
        expr: rate(loopscope_stall_seconds_total[5m]) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} spends {{ $value | humanizePercentage }} of its time in {{ $labels.cause }} stalls"

      - alert: ThreadPoolWaitHigh
        expr: histogram_quantile(0.99, rate(loopscope_pool_wait_seconds_bucket[5m])) > 0.1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The p99 pool wait of {{ $labels.kind }} tasks on {{ $labels.instance }} is {{ $value | humanizeDuration }}"

      # A pool whose threads never come back finishes no task, so the histogram shows nothing.
      - alert: ThreadPoolStuck
        expr: loopscope_pool_oldest_wait_seconds > 10
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A task has been queued on {{ $labels.instance }} for {{ $value | humanizeDuration }}"

      - alert: LoopscopeLosingEvents
        expr: increase(loopscope_lost_events_total[10m]) > 0
        labels: { severity: info }
        annotations:
          summary: "The event-loop metrics of {{ $labels.instance }} are incomplete"
