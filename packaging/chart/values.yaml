image:
  # No image is published. Build one and push it, or load it on each node: see docs/install.md.
  repository: localhost/nearfar
  tag: ""  # the chart's appVersion
  digest: ""  # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# The agent's configuration file, `overrides` by node label included. A change restarts nothing.
config: {}

logLevel: info

# Probes and Prometheus metrics, on the node's own network. Set host to 0.0.0.0 to scrape them.
metrics:
  host: 127.0.0.1
  port: 9847

# Objects for the Prometheus Operator and for Grafana: see docs/monitoring.md.
# Each takes the `labels` by which your Prometheus or Grafana selects it.
monitoring:
  podMonitor:
    enabled: false  # needs metrics.host
    labels: {}
    interval: ""  # Prometheus' own
    metricRelabelings: []
  prometheusRule:
    enabled: false
    labels: {}
    alertLabels: {}
    disabledAlerts: []
    # Where your people can read that page. Each alert links to its own section.
    runbookUrl: docs/monitoring.md
  dashboards:
    enabled: false
    labels:
      grafana_dashboard: "1"
    annotations: {}
    namespace: ""  # the release's

# Sends each pod to a node that can take it: see docs/scheduling.md. Switches on config.kubernetes.nodePlacement.
scheduler:
  enabled: false
  # Runs no kube-scheduler, but an extender on the loopback of each control plane node, for the cluster's own.
  extenderOnly: false
  name: nearfar  # what pods give as spec.schedulerName
  replicas: 2  # one schedules, and the others wait for its Lease
  extender:
    port: 9848
    metricsPort: 9849
    weight: 5
    timeoutSeconds: 5
    ignorable: false  # true schedules pods unchecked while the extender is down
    # Request 1Gi for 1,000 full nodes.
    resources:
      requests:
        cpu: 100m
        memory: 256Mi
  kubeScheduler:
    image:
      repository: registry.k8s.io/kube-scheduler
      tag: ""  # the cluster's version
      digest: ""
      pullPolicy: IfNotPresent
    resources:
      requests:
        cpu: 100m
        memory: 128Mi
    leaderElection: {}  # leaseDuration, renewDeadline and retryPeriod
    profile: {}  # plugins, pluginConfig and percentageOfNodesToScore
    extraArgs: []  # such as --feature-gates=..., to match the cluster's own scheduler
  # Evicts a stranded pod if another node would take it: see docs/descheduling.md.
  descheduling:
    enabled: false
    dryRun: false  # only logs and counts
    afterSeconds: 300
    intervalSeconds: 10
    retries: 2
  probeTimeoutSeconds: 10
  priorityClassName: system-cluster-critical
  nodeSelector:
    kubernetes.io/os: linux
  # If empty: replicas prefer different nodes. With extenderOnly: every control plane node, whatever its taints.
  affinity: {}
  tolerations: []
  podAnnotations: {}
  podLabels: {}

# Lets an agent write only its own node's NodePlacement. Left out before Kubernetes 1.30.
admissionPolicy:
  enabled: true

# A ClusterRole for the users of `kubectl nearfar`. The chart binds nobody to it.
viewerRole:
  enabled: false

# Where things are on each node.
host:
  nriSocket: /var/run/nri/nri.sock
  # For the devices that the kubelet gave out, and to notice its static managers. "" mounts nothing.
  kubeletDirectory: /var/lib/kubelet
  # To find the NIC behind a pod's interfaces. "" mounts nothing and drops CAP_NET_ADMIN.
  networkNamespaces: /var/run/netns
  # To find the disk behind a volume. "" mounts nothing.
  mountTable: /proc/1/mountinfo
  # Set this while you switch quiet CPUs or CPU classes off, so that the agents can put everything back.
  keepQuietMounts: false

# `helm uninstall` first unpins every container, and fails if some node does not manage that in time.
releaseOnUninstall:
  enabled: true
  timeoutSeconds: 240

# No limits: every container start waits for the agent, so it must not be throttled or killed.
resources:
  requests:
    cpu: 50m
    memory: 96Mi

priorityClassName: system-node-critical
maxUnavailable: 10%
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations:
  - operator: Exists
podAnnotations: {}
podLabels: {}
