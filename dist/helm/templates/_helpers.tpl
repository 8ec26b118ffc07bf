{{/* "name-0.name.namespace.svc:port" for each pod of a set, as a JSON list. */}}
{{- define "waypost.addresses" -}}
{{- $addresses := list -}}
{{- range until (int .replicas) -}}
{{- $addresses = append $addresses (printf "%s-%d.%s%s:%d" $.name . $.name $.domain $.port) -}}
{{- end -}}
{{- toJson $addresses -}}
{{- end -}}

{{- define "waypost.domain" -}}
.{{ .Release.Namespace }}.svc
{{- end -}}

{{/* The config file of either kind: .own are its settings, which the user's override. */}}
{{- define "waypost.properties" -}}
{{- $common := dict "httpListenAddress" ":8080" -}}
{{- if .root.Values.credentialsSecret -}}
{{- $_ := set $common "credentialsFile" "/etc/waypost-credentials/credentials" -}}
{{- end -}}
{{- if .root.Values.tlsSecret -}}
{{- $_ := set $common "tls.test.mode.enable" false -}}
{{- range $key, $file := dict "certPath" "tls.crt" "keyPath" "tls.key" "trustCertPath" "ca.crt" -}}
{{- range list "server" "client" -}}
{{- $_ := set $common (printf "tls.%s.%s" . $key) (print "/etc/waypost-tls/" $file) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- range $key, $value := mergeOverwrite $common .own (deepCopy .values.settings) }}
{{ $key }}={{ if kindIs "float64" $value }}{{ int64 $value }}{{ else }}{{ $value }}{{ end }}
{{- end -}}
{{- end -}}

{{/* All that name servers and Controllers have alike. */}}
{{- define "waypost.workload" -}}
{{- $all := .root.Values -}}
{{- $secrets := dict "credentials" $all.credentialsSecret "tls" $all.tlsSecret -}}
{{- $properties := include "waypost.properties" . | trim -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .name }}
data:
  {{ .file }}: |
    {{- $properties | nindent 4 }}
  {{- with .addressMap }}
  address-map: |
    {{- . | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: {{ .name }}
  ports:
    - name: remoting
      port: {{ .port }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .name }}
spec:
  serviceName: {{ .name }}
  replicas: {{ .values.replicas }}
  # Controllers that restart together need each other to become ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {{ .name }}
      annotations:
        checksum/config: {{ sha256sum $properties }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 3000
        runAsGroup: 3000
        fsGroup: 3000
        seccompProfile:
          type: RuntimeDefault
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $all $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- $term := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (dict "app.kubernetes.io/name" .name)) }}
      affinity:
        podAntiAffinity:
          {{- if eq $all.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            {{- list $term | toYaml | nindent 12 }}
          {{- else if eq $all.antiAffinity "preferred" }}
          preferredDuringSchedulingIgnoredDuringExecution:
            {{- list (dict "weight" 100 "podAffinityTerm" $term) | toYaml | nindent 12 }}
          {{- else }}
          {{- fail "antiAffinity must be required or preferred" }}
          {{- end }}
      containers:
        - name: waypost
          image: {{ $all.image }}
          command: {{ concat (list "waypost" "-c" (print "/etc/waypost/" .file)) .flags | toJson }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - name: remoting
              containerPort: {{ .port }}
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            initialDelaySeconds: {{ $all.rolloutPauseSeconds }}
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            {{- toYaml .values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/waypost
              readOnly: true
            - name: data
              mountPath: {{ .data }}
            {{- range $name, $secret := $secrets }}
            {{- if $secret }}
            - name: {{ $name }}
              mountPath: /etc/waypost-{{ $name }}
              readOnly: true
            {{- end }}
            {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ .name }}
        {{- range $name, $secret := $secrets }}
        {{- if $secret }}
        - name: {{ $name }}
          secret:
            secretName: {{ $secret }}
            defaultMode: 0440
        {{- end }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $all.storageClass }}
        storageClassName: {{ . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .values.storage }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .name }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: {{ .name }}
{{- end -}}
