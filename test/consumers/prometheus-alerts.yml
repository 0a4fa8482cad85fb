# For `promtool test rules`: each alert fires for the instance "bad" and not for "good".
rule_files: [../../examples/prometheus-alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'loopscope_loop_seconds_total{instance="bad",state="active"}', values: 0+57x15 }
      - { series: 'loopscope_loop_seconds_total{instance="bad",state="idle"}', values: 0+3x15 }
      - { series: 'loopscope_loop_seconds_total{instance="good",state="active"}', values: 0+30x15 }
      - { series: 'loopscope_loop_seconds_total{instance="good",state="idle"}', values: 0+30x15 }
      - { series: 'loopscope_delay_seconds_bucket{instance="bad",le="0.1"}', values: 0+5400x15 }
      - { series: 'loopscope_delay_seconds_bucket{instance="bad",le="0.25"}', values: 0+6000x15 }
      - { series: 'loopscope_delay_seconds_bucket{instance="bad",le="+Inf"}', values: 0+6000x15 }
      - { series: 'loopscope_delay_seconds_bucket{instance="good",le="0.1"}', values: 0+6000x15 }
      - { series: 'loopscope_delay_seconds_bucket{instance="good",le="+Inf"}', values: 0+6000x15 }
      - { series: 'loopscope_stall_seconds_total{instance="bad",cause="gc"}', values: 0+6x15 }
      - { series: 'loopscope_stall_seconds_total{instance="good",cause="gc"}', values: 0+1x15 }
      - { series: 'loopscope_pool_wait_seconds_bucket{instance="bad",kind="fs",le="0.1"}', values: 0+90x15 }
      - { series: 'loopscope_pool_wait_seconds_bucket{instance="bad",kind="fs",le="0.25"}', values: 0+100x15 }
      - { series: 'loopscope_pool_wait_seconds_bucket{instance="bad",kind="fs",le="+Inf"}', values: 0+100x15 }
      - { series: 'loopscope_pool_wait_seconds_bucket{instance="good",kind="fs",le="0.1"}', values: 0+0x15 }
      - { series: 'loopscope_pool_wait_seconds_bucket{instance="good",kind="fs",le="+Inf"}', values: 0+0x15 }
      - { series: 'loopscope_pool_oldest_wait_seconds{instance="bad"}', values: 30+0x15 }
      - { series: 'loopscope_pool_oldest_wait_seconds{instance="good"}', values: 1+0x15 }
      - { series: 'loopscope_lost_events_total{instance="bad"}', values: 0+1x15 }
      - { series: 'loopscope_lost_events_total{instance="good"}', values: 7+0x15 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - { labels: '{alertname="EventLoopSaturated",instance="bad"}', value: 1 }
          - { labels: '{alertname="EventLoopDelayHigh",instance="bad"}', value: 1 }
          - { labels: '{alertname="EventLoopStalling",instance="bad"}', value: 1 }
          - { labels: '{alertname="ThreadPoolWaitHigh",instance="bad"}', value: 1 }
          - { labels: '{alertname="ThreadPoolStuck",instance="bad"}', value: 1 }
          - { labels: '{alertname="LoopscopeLosingEvents",instance="bad"}', value: 1 }
