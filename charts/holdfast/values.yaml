# Holdfast's own image, built from the Dockerfile. It holds the operator and the agent.
image:
  repository: holdfast
  # Default: the chart's appVersion.
  tag: ""
  # sha256:..., which wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

agent:
  # The image that database pods copy the agent from. Default: the operator's.
  image: ""
  # Another tag of that image. A version of MongoDB's agent, such as 108.0.26.9062-1, chooses that agent instead.
  version: ""

# The databases' images.
images:
  # A registry or mirror that replaces docker.io, ghcr.io and quay.io. It does not move `image`.
  registry: ""
  # By spec.version: a digest, or a whole image reference. For example "17.4": sha256:...
  postgres: {}
  # The same for mongod. For example "8.0.23": sha256:...
  mongodb: {}
  # The same for PgBouncer. For example "1.24.0": sha256:...
  pgbouncer: {}
  # The repository of Ops Manager's image. Its tag is each resource's spec.version.
  opsManager: ""
  # Names of Secrets in each database's namespace.
  pullSecrets: []

platform:
  # The cluster's DNS domain. Default: the one that the kubelet gives the operator's pod.
  clusterDomain: ""
  # The platform assigns users and groups, as OpenShift does, so no pod gets a default one.
  assignedUserIds: false

# The namespaces to serve, which must exist. Empty means all.
namespaces: []

# The APIs to serve, among postgres, pgbouncer, access, mongodb, opsmanager, mdb, aerospike, budgets and sharding.
# Empty means those whose CRDs Holdfast installed.
apis: []

sharding:
  # Share the databases among all replicas, instead of leaving them to the leader.
  enabled: false
  # Manage other operators' ShardConfigurations, with the right to label objects in these API groups. "" is the core group.
  apiGroups: []

# Members whose local volume went with its node are rebuilt on another.
rebuilds:
  # How many at once, in all databases. 0 leaves them to `kubectl holdfast rebuild`.
  max: 2
  # For how long the Node object must have been gone.
  after: 5m

# Disruption budgets by PDBPolicy.
budgets:
  # The namespaces whose policies may reach other namespaces. "*" means all.
  trustedNamespaces: []
  # Keep a class's figure even where it allows no eviction.
  literal: false
  # The CRDs of further workloads, such as rollouts.argoproj.io. They need a scale subresource.
  workloads: []
  # Grant the right to patch workloads, which removing PDB Operator's finalizers takes.
  takeOver: false

tracing:
  # A collector's HOST:PORT, for OTLP over plain gRPC. Empty means no traces.
  endpoint: ""
  sampleRate: 0.1

crds:
  # Install and upgrade the CRDs, except any that this release did not install. Uninstalling keeps them.
  install: true

# One replica leads, and the others stand by unless sharding is enabled.
replicas: 2

log:
  # text or json.
  format: text
  # A filter such as info, or holdfast_runtime=debug,info.
  level: info

metrics:
  # Serves the probes too.
  port: 8080
  # Needs the Prometheus operator's CRDs.
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # The same for every database's members, of all engines. The alerts and the dashboard need both.
  podMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # A PrometheusRule made from files/alerts.yaml.
  alerts:
    enabled: false
    # On the PrometheusRule.
    labels: {}
    # On every alert, for routing.
    ruleLabels: {}
    # The names of alerts to leave out.
    disabled: []
    # Where your copy of docs/guides/runbook.md is served. Each alert then links to its entry.
    runbookUrl: ""
  # A ConfigMap with files/dashboard.json, for Grafana's sidecar.
  dashboard:
    enabled: false
    # Default: the release's.
    namespace: ""
    # Default: grafana_dashboard: "1".
    labels: {}
    annotations: {}

resources:
  requests:
    cpu: 20m
    memory: 48Mi
  limits:
    memory: 512Mi

# runAsUser and runAsGroup are left out under platform.assignedUserIds.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# More variables for the operator, such as HTTPS_PROXY and NO_PROXY for member clusters.
env: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
