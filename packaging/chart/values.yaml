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
