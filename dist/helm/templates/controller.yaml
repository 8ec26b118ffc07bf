{{- if .Values.controller.enabled -}}
{{- $name := print .Release.Name "-controller" -}}
{{- $addresses := include "waypost.addresses" (dict "name" $name "domain" (include "waypost.domain" .) "port" 9878 "replicas" .Values.controller.replicas) | fromJsonArray -}}
{{- $pods := list -}}
{{- range $addresses -}}
{{- $pods = append $pods (splitList "." . | first) -}}
{{- end -}}
{{- /* jRaft's keys, since a DLedger id cannot have a hyphen and a pod's name does. */ -}}
{{- $own := dict "controllerOnly" true "controllerType" "jRaft" "jRaftGroupId" $name "jRaftInitConf" (join "," $pods) "jRaftControllerRPCAddr" (join "," $addresses) "controllerStorePath" "/home/rocketmq/store" -}}
{{ include "waypost.workload" (dict "root" . "name" $name "values" .Values.controller "own" $own "port" 9878 "file" "controller.conf" "flags" (list "-DjRaftServerId=$(POD_NAME)") "data" "/home/rocketmq/store") }}
{{- end }}
