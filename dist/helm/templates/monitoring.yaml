{{- if .Values.monitoring.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
      - { key: app.kubernetes.io/name, operator: In, values: [{{ .Release.Name }}, {{ .Release.Name }}-controller] }
  podMetricsEndpoints:
    - port: http
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  labels: {{ toJson .Values.monitoring.labels }}
spec:
  {{- /* Each release has its own copy of the rules, which must see only its own pods. */}}
  {{- $own := printf `namespace="%s", job=~"%s(-controller)?"` .Release.Namespace .Release.Name }}
  {{- $rules := .Files.Get "alerts.yml" | replace `job=~"waypost.*"` $own }}
  {{- $rules = regexReplaceAll `(waypost_\w+)(\{(.*?)\})?` $rules (printf "${1}{%s, ${3}}" $own) | replace ", }" "}" }}
  {{- $rules | fromYaml | toYaml | nindent 2 }}
{{- end }}
