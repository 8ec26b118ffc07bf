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

  # Each of these faults alone fires its own alert, and no other.
  - interval: 1m
    input_series:
      - { series: 'waypost_problems{instance="b", kind="not_ready"}', values: 1 1 0x39 }
      - { series: 'waypost_problems{instance="b", kind="broker_refused"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostHasProblems"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_broker_groups_without_master{instance="b"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostGroupHasNoMaster"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_controller_groups_without_master{instance="b"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostGroupHasNoMaster"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'up{job="waypost-controller", instance="b"}', values: 1x20 stale }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostGone"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_requests_total{instance="b", code="103", result="forbidden"}', values: 0x25 1+1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostRegistrationsRefused"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_broker_groups_lost{instance="b"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostGroupLost"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_broker_departures_total{instance="b", cause="disconnected"}', values: 0x25 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostBrokerCrashed"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_drains_digest{job="waypost", instance="b"}', values: 7x20 9x20 }
      - { series: 'waypost_drains_digest{job="waypost", instance="a"}', values: 7x41 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostDrainsDiffer"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_controller_is_leader{job="waypost", instance="b"}', values: 1x20 0x20 }
      - { series: 'waypost_controller_is_leader{job="waypost", instance="a"}', values: 0x41 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostControllerHasNoLeader"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_controller_stopped{instance="b"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostControllerStopped"}', value: 1 }]
  - interval: 1m
    input_series:
      - { series: 'waypost_controller_warnings{job="waypost", instance="b"}', values: 0x20 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples: [{ labels: '{alertname="WaypostControllerWarns"}', value: 1 }]

  # Two releases of one name differ in all that they count, and `b` then loses its leader and its name servers.
  - interval: 1m
    input_series:
      - { series: 'up{namespace="a", job="waypost"}', values: 1x41 }
      - { series: 'up{namespace="b", job="waypost"}', values: 1x20 stale }
      - { series: 'waypost_topics{namespace="a", job="waypost"}', values: 9x41 }
      - { series: 'waypost_topics{namespace="b", job="waypost"}', values: 5x20 stale }
      - { series: 'waypost_brokers{namespace="a", job="waypost", role="master"}', values: 2x41 }
      - { series: 'waypost_brokers{namespace="b", job="waypost", role="master"}', values: 1x20 stale }
      - { series: 'waypost_drains_digest{namespace="a", job="waypost"}', values: 7x41 }
      - { series: 'waypost_drains_digest{namespace="b", job="waypost"}', values: 9x20 stale }
      - { series: 'waypost_controller_is_leader{namespace="a", job="waypost-controller"}', values: 1x41 }
      - { series: 'waypost_controller_is_leader{namespace="b", job="waypost-controller"}', values: 1x20 0x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 19m, exp_samples: [] }
      - expr: count by (alertname, namespace) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - { labels: '{alertname="WaypostControllerHasNoLeader", namespace="b"}', value: 1 }
          - { labels: '{alertname="WaypostGone", namespace="b"}', value: 1 }
