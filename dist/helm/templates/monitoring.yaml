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
  {{- .Files.Get "alerts.yml" | replace "waypost.*" (print .Release.Name "(-controller)?") | fromYaml | toYaml | nindent 2 }}
{{- end }}
