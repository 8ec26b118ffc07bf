# Build it from dist/Dockerfile, and push it to your registry.
image: waypost:0.2.0
imagePullSecrets: []

# A new pod counts as ready only after this, and so a rollout waits this long before it takes the next. The pod has a
# new address, and Java programs and the cluster's DNS each keep the old one for up to 30 s.
rolloutPauseSeconds: 60

# Keep pods of one kind on different nodes: "required" or "preferred".
antiAffinity: preferred
nodeSelector: {}
tolerations: []
storageClass: ""

# A Secret whose key "credentials" has lines of ACCESSKEY SECRET ROLE. An edit needs no restart.
# The name servers sign with its first admin key when they ask each other.
credentialsSecret: ""

# A Secret with tls.crt, tls.key and ca.crt, as cert-manager makes them. The pods serve and call with that certificate.
# Plaintext is still taken: docs/runbooks.md has the settings that end it.
tlsSecret: ""

nameServer:
  replicas: 2
  # Any keys of docs/configuration.md. Quote large numbers. Pods with public addresses need their range in
  # brokerAllowList and adminAllowList, here and for the Controller.
  settings:
    workerThreads: 2
  # This is enough for 100,000 topics. Request 512Mi for a million: see docs/kubernetes.md.
  resources:
    requests: { cpu: 100m, memory: 128Mi }
  storage: 1Gi

controller:
  enabled: false
  replicas: 3
  settings: {}
  resources:
    requests: { cpu: 100m, memory: 64Mi }
  storage: 1Gi

# A Service for clients outside the cluster. It leads to port 19876 of the name servers, where only signed changes pass.
outside:
  enabled: false
  type: NodePort
  nodePort: null
  annotations: {}
  # What those clients are told, such as: broker-a-0.broker.mq.svc: nodes.example.com:30911
  brokers: {}

# A PodMonitor and the alert rules, for the Prometheus Operator. The pods always have prometheus.io annotations.
monitoring:
  enabled: false
  labels: {}
