# docs/kubernetes.md has examples. Each secret is either given here, or is in an existingSecret of the namespace.

# single: one pod that keeps everything on a volume.
# cluster: front ends and pools of workers, which share PostgreSQL and S3.
mode: single

fullnameOverride: ""

image:
  # No image is published: build the Dockerfile, and push it where your nodes can pull.
  repository: quantd
  tag: "" # By default, the chart's appVersion.
  gpuTag: "" # For pods that have GPUs. By default, the tag and "-gpu".
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names.

# The one pod, or the front ends.
server:
  replicas: null # By default 1, or 2 in cluster mode.
  jobs: null # Jobs at a time, in single mode. By default 1, or one for each GPU.
  gpus: 0
  # quantd sizes its threads and its memory by the limits. Without them it plans for the whole node.
  resources:
    requests: {cpu: 1, memory: 4Gi}
    limits: {cpu: 4, memory: 4Gi}
  scratchSize: 50Gi # In cluster mode, the node's disk for uploads, running jobs and the cache of blobs.
  extraArgs: [] # Further flags, such as --max-upload=20GiB.
  extraEnv: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""

# The pools of cluster mode, by name. Each has what it changes of workerDefaults:
#   cpu: {replicas: 3}
#   gpu: {gpus: 1, autoscaling: {kind: keda, minReplicas: 0}}
workers: {}

# The keys that `server` has too mean the same.
workerDefaults:
  replicas: 1 # Without autoscaling.
  jobs: null
  gpus: 0
  resources:
    requests: {cpu: 2, memory: 8Gi}
    limits: {cpu: 4, memory: 8Gi}
  scratchSize: 50Gi
  extraArgs: []
  extraEnv: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  runtimeClassName: ""
  # Aims at one place for each job that is queued or running.
  autoscaling:
    kind: none # Or keda, or hpa.
    minReplicas: 1 # Only KEDA can go to 0.
    maxReplicas: 8
    scaleDownAfterSeconds: 600 # A pod that is removed may have a job, which then starts again.
    prometheusUrl: "" # keda: where to ask.
    query: "" # keda: replaces the chart's query.
    authenticationRef: "" # keda: a TriggerAuthentication for Prometheus.
    metric: quantd_unfinished_jobs # hpa: the external metric, which must be a single series.
    metricLabels: {} # hpa: replaces the label that selects this release's front ends.

# What `gpus` counts.
gpuResource: nvidia.com/gpu

# The volume of single mode. It outlasts `helm uninstall`.
persistence:
  size: 100Gi
  storageClass: "" # SQLite needs a block device, not a network file system.
  existingClaim: ""

# PostgreSQL, for cluster mode.
database:
  url: "" # postgresql://USER:PASSWORD@HOST/DATABASE
  existingSecret: ""
  key: database-url

# S3, for cluster mode.
blobs:
  url: "" # s3://BUCKET/PREFIX
  cacheSize: 10Gi # Of each pod's scratchSize.

# For the blobs, and for s3:// URIs. Give keys, a role, or neither if serviceAccount.annotations brings a role.
aws:
  region: ""
  endpoint: "" # For a server that is not Amazon's.
  accessKeyId: ""
  secretAccessKey: ""
  existingSecret: "" # With the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
  roleArn: "" # Assumed with a token of the service account.

auth:
  enabled: true # If false, whoever reaches a pod can use it.
  tokens: [] # With none and no existingSecret, one is generated, and kept across upgrades.
  existingSecret: ""
  key: tokens # One token a line.

# HTTPS in the pods themselves. For TLS that ends at the ingress, see ingress.tlsSecret.
tls:
  certificate: "" # PEM
  key: ""
  existingSecret: "" # Of the type kubernetes.io/tls.

# The only prefixes that jobs may read from, write to or call back.
allowUris: []

# What callbacks are signed with. By default, the store draws a secret of its own.
callbacks:
  secret: ""
  existingSecret: ""
  key: callback-secret

log:
  format: json
  level: info

# For every pod. These arguments must be flags of both `serve` and `worker`, such as --retention=30d.
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# "[::]" in a cluster whose pods have IPv6 addresses.
bindAddress: 0.0.0.0

service:
  type: ClusterIP
  port: 8080
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

serviceAccount:
  create: true
  name: ""
  annotations: {}

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  tokenKey: token # The key of auth.existingSecret that has just one of the tokens.
  tlsConfig: {} # With tls: how Prometheus checks the certificate. serverName is the Service's by default.

# For the front ends of cluster mode.
disruptionBudget:
  enabled: true
  maxUnavailable: 1

shutdown:
  # A front end serves on for so long, until proxies have learnt that it is leaving.
  delaySeconds: 5
  # That delay and at least 25 seconds: requests drain for 10, and a stop takes up to 20 if the store hangs.
  gracePeriodSeconds: 45

probes:
  startupSeconds: 300 # A start may upgrade the store.
  timeoutSeconds: 5

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
