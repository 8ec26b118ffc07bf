# Two name servers. They share nothing, so give brokers and clients both addresses, never one load balancer:
#   NAMESRV_ADDR=waypost-0.waypost:9876;waypost-1.waypost:9876
# Build the image from dist/Dockerfile, push it to your registry, and name it below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: waypost
data:
  namesrv.properties: |
    httpListenAddress=0.0.0.0:8080
    warmStartPeers=waypost-0.waypost:9876;waypost-1.waypost:9876
    #brokerAllowList=10.0.0.0/8
    #adminAllowList=127.0.0.1
    workerThreads=2
---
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
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: waypost
spec:
  serviceName: waypost
  replicas: 2
  # A rollout lets the brokers register again before it takes the other server down.
  minReadySeconds: 60
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: waypost
  template:
    metadata:
      labels:
        app.kubernetes.io/name: waypost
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
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: waypost
      containers:
        - name: waypost
          image: waypost:0.1.0
          command: [waypost, -c, /etc/waypost/namesrv.properties]
          ports:
            - name: remoting
              containerPort: 9876
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 30
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: waypost
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: waypost
