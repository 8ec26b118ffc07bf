# For `promtool test rules`. Two servers are healthy for 20 minutes, and then `b` has every fault.
rule_files: [../../../dist/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="waypost", instance="b"}', values: 1x20 0x20 }
      - { series: 'waypost_broker_groups{instance="b"}', values: 2x20 0x20 }
      - { series: 'waypost_topics{job="waypost", instance="a"}', values: 9x41 }
      - { series: 'waypost_topics{job="waypost", instance="b"}', values: 9x41 }
      - { series: 'waypost_brokers{job="waypost", instance="a", role="master"}', values: 2x41 }
      - { series: 'waypost_brokers{job="waypost", instance="a", role="slave"}', values: 4x41 }
      - { series: 'waypost_brokers{job="waypost", instance="b", role="master"}', values: 2x41 }
      - { series: 'waypost_brokers{job="waypost", instance="b", role="slave"}', values: 4x20 0x20 }
      - { series: 'waypost_broker_departures_total{instance="b", cause="expired"}', values: 0x20 1+1x20 }
      - { series: 'waypost_refusals_total{instance="b", reason="bad_frame"}', values: 0+1x41 }
      - { series: 'waypost_refusals_total{instance="b", reason="topic_limit"}', values: 0x20 1+1x20 }
      - { series: 'waypost_broker_name_clashes{instance="b"}', values: 0x20 1x20 }
      - { series: 'waypost_queued_request_duration_seconds_bucket{code="103", le="3"}', values: 0+1x20 20x20 }
      - { series: 'waypost_queued_request_duration_seconds_bucket{code="103", le="10"}', values: 0+1x41 }
      - { series: 'waypost_queued_request_duration_seconds_bucket{code="103", le="+Inf"}', values: 0+1x41 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 40m
        exp_samples: [{ labels: "{}", value: 7 }]
