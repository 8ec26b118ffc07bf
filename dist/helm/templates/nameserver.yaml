{{- $name := .Release.Name -}}
{{- $peers := include "waypost.addresses" (dict "name" $name "domain" "" "port" 9876 "replicas" .Values.nameServer.replicas) | fromJsonArray -}}
{{- $own := dict "warmStartPeers" (join ";" $peers) -}}
{{- $map := "" -}}
{{- if .Values.outside.enabled -}}
{{- $own = merge $own (dict "extraListenPorts" "19876" "brokerAddressMapFile" "/etc/waypost/address-map") -}}
{{- $map = "# Clients  Broker  Is told" -}}
{{- range $broker, $told := .Values.outside.brokers -}}
{{- $map = printf "%s\nport:19876 %s %s" $map $broker $told -}}
{{- end -}}
{{- end -}}
{{ include "waypost.workload" (dict "root" . "name" $name "values" .Values.nameServer "own" $own "port" 9876 "file" "namesrv.properties" "flags" list "data" "/home/rocketmq/namesrv" "addressMap" $map) }}
{{- with .Values.outside }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-outside
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  selector:
    app.kubernetes.io/name: {{ $name }}
  ports:
    - name: remoting
      port: 9876
      targetPort: 19876
      {{- with .nodePort }}
      nodePort: {{ . }}
      {{- end }}
{{- end }}
{{- end }}
