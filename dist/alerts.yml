# Prometheus alert rules for Waypost. They assume that one set of replicas is scraped as the job "waypost".
groups:
  - name: waypost
    rules:
      - alert: WaypostDown
        expr: up{job="waypost"} == 0 or waypost_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or one of its threads is stuck"

      - alert: WaypostHasNoBrokers
        expr: waypost_broker_groups == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No broker registers with {{ $labels.instance }}, so it has no routes to give"

      - alert: WaypostReplicasDisagree
        expr: |
          max by (job) (waypost_topics) != min by (job) (waypost_topics)
            or max by (job) (max by (job, role) (waypost_brokers) != min by (job, role) (waypost_brokers))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The replicas count different topics or brokers; waypost diff names them"

      - alert: WaypostBrokerExpired
        expr: increase(waypost_broker_departures_total{cause="expired"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A broker fell silent on {{ $labels.instance }}; its status page says which"

      - alert: WaypostLimitReached
        expr: increase(waypost_refusals_total{reason=~".+_limit"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turned peers away: {{ $labels.reason }}"

      - alert: WaypostRegistrationsSlow
        # A broker gives up on a registration after registerBrokerTimeoutMills.
        expr: histogram_quantile(0.99, rate(waypost_queued_request_duration_seconds_bucket{code="103"}[5m])) > 3
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Registrations take {{ $labels.instance }} more than 3 s"

      - alert: WaypostBrokerNameClash
        expr: waypost_broker_name_clashes > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Two clusters use one broker name; the status page of {{ $labels.instance }} says which"
