# The output of: helm template waypost dist/helm
# Name your image below, and give brokers and clients NAMESRV_ADDR=waypost-0.waypost:9876;waypost-1.waypost:9876
---
# Source: waypost/templates/nameserver.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waypost
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: waypost

---
# Source: waypost/templates/nameserver.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: waypost
data:
  namesrv.properties: |
    httpListenAddress=:8080
    warmStartPeers=waypost-0.waypost:9876;waypost-1.waypost:9876
    workerThreads=2
---
# Source: waypost/templates/nameserver.yaml
apiVersion: v1
kind: Service
metadata:
  name: waypost
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: waypost
  ports:
    - name: remoting
      port: 9876
---
# Source: waypost/templates/nameserver.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: waypost
spec:
  serviceName: waypost
  replicas: 2
  # Controllers that restart together need each other to become ready.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: waypost
  template:
    metadata:
      labels:
        app.kubernetes.io/name: waypost
      annotations:
        checksum/config: e404fcfb815a231ed86a39134f8798adb5af8a4c334b940e5d3b30a24be9387c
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
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - podAffinityTerm:
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: waypost
                topologyKey: kubernetes.io/hostname
              weight: 100
      containers:
        - name: waypost
          image: waypost:0.2.0
          command: ["waypost","-c","/etc/waypost/namesrv.properties"]
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
          ports:
            - name: remoting
              containerPort: 9876
            - name: http
              containerPort: 8080
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            initialDelaySeconds: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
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
              mountPath: /home/rocketmq/namesrv
      volumes:
        - name: config
          configMap:
            name: waypost
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
