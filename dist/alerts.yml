# Prometheus alert rules for Waypost. A set of replicas is a job whose name starts "waypost", in one namespace if any.
groups:
  - name: waypost
    rules:
      - alert: WaypostDown
        expr: up{job=~"waypost.*"} == 0 or waypost_healthy == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} does not answer, or one of its threads is stuck"

      - alert: WaypostGone
        # Pods that are deleted or pending are no targets, so they are not down either.
        expr: max by (namespace, job) (max_over_time(up{job=~"waypost.*"}[1d])) unless on (namespace, job) up
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.job }} has no servers left"

      - alert: WaypostHasProblems
        # This catches every kind. The rules below are quicker or louder for some.
        expr: waypost_problems > 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has a problem of the kind {{ $labels.kind }}; waypost status says what to do"

      - alert: WaypostRegistrationsRefused
        expr: increase(waypost_requests_total{code="103", result="forbidden"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not let a broker register; its log says which, and why"

      - alert: WaypostHasNoBrokers
        expr: waypost_broker_groups == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No broker registers with {{ $labels.instance }}, so it has no routes to give"

      - alert: WaypostReplicasDisagree
        expr: |
          max by (namespace, job) (waypost_topics) != min by (namespace, job) (waypost_topics)
            or max by (namespace, job) (
              max by (namespace, job, role) (waypost_brokers) != min by (namespace, job, role) (waypost_brokers)
            )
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
          summary: "Two clusters or two live masters use one broker name, or two names one address; the status page of {{ $labels.instance }} says which"

      - alert: WaypostGroupHasNoMaster
        expr: waypost_broker_groups_without_master > 0 or waypost_controller_groups_without_master > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A broker group takes no messages; the status page of {{ $labels.instance }} says which"

      - alert: WaypostGroupLost
        expr: waypost_broker_groups_lost > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "The last broker of a group has crashed; the status page of {{ $labels.instance }} says which"

      - alert: WaypostBrokerCrashed
        # A broker that is stopped unregisters first.
        expr: increase(waypost_broker_departures_total{cause="disconnected"}[10m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A broker of {{ $labels.instance }} has gone without unregistering; its status page says which"

      - alert: WaypostDrainsDiffer
        expr: max by (namespace, job) (waypost_drains_digest) != min by (namespace, job) (waypost_drains_digest)
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A group is drained on some servers only, so producers still send to it; waypost diff names it"

      - alert: WaypostControllerHasNoLeader
        expr: max by (namespace, job) (waypost_controller_is_leader) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "No Controller leads, so no dead master is replaced"

      - alert: WaypostControllerStopped
        expr: waypost_controller_stopped == 1
        labels: { severity: critical }
        annotations:
          summary: "The Controller of {{ $labels.instance }} has stopped; its log says why"

      - alert: WaypostControllerWarns
        expr: max by (namespace, job) (waypost_controller_warnings) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The Controllers have a warning, such as a node out of reach; waypost controller status shows it"
