# Rendered from the chart with its defaults by `make packaging`. See docs/install.md.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nearfar
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nearfar
    app.kubernetes.io/instance: "nearfar"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: nearfar
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nearfar
    app.kubernetes.io/instance: "nearfar"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
data:
  config.yaml: |
    devices:
      mountTable: /host/mountinfo
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nearfar
  labels:
    app.kubernetes.io/name: nearfar
    app.kubernetes.io/instance: "nearfar"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    verbs: [get, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nearfar
  labels:
    app.kubernetes.io/name: nearfar
    app.kubernetes.io/instance: "nearfar"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nearfar
subjects:
  - kind: ServiceAccount
    name: nearfar
    namespace: "kube-system"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: nearfar
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: nearfar
    app.kubernetes.io/instance: "nearfar"
    app.kubernetes.io/component: agent
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: nearfar
      app.kubernetes.io/instance: "nearfar"
      app.kubernetes.io/component: agent
  updateStrategy:
    type: RollingUpdate
    # A second agent on a node waits for the first to end, so a surge would never become ready.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 10%}
  template:
    metadata:
      labels:
        app.kubernetes.io/component: agent
        app.kubernetes.io/instance: nearfar
        app.kubernetes.io/name: nearfar
        app.kubernetes.io/version: 0.2.0
    spec:
      serviceAccountName: nearfar
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      # So that it starts before the pod network does, and hears the host's link events.
      hostNetwork: true
      enableServiceLinks: false
      containers:
        - name: nearfar
          image: "localhost/nearfar:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --metrics-address=127.0.0.1:9847
            - --log-level=info
          # In the environment, so that `nearfar doctor` in this container finds them too.
          env:
            - {name: NEARFAR_NRI_SOCKET, value: /var/run/nri/nri.sock}
            - {name: NEARFAR_CONFIG, value: /etc/nearfar/config.yaml}
            - {name: NEARFAR_SYSFS, value: /host/sys}
            - {name: NEARFAR_CGROUP_ROOT, value: /host/sys/fs/cgroup}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: metrics, containerPort: 9847}
          startupProbe:
            httpGet: {"host":"127.0.0.1","path":"/healthz","port":"metrics"}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {"host":"127.0.0.1","path":"/healthz","port":"metrics"}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {"host":"127.0.0.1","path":"/readyz","port":"metrics"}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 50m
              memory: 96Mi
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN]
          volumeMounts:
            - {name: config, mountPath: /etc/nearfar, readOnly: true}
            - {name: state, mountPath: /run/nearfar}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            - {name: sysfs, mountPath: /host/sys, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup}
            # Not the kubelet's whole directory, which holds every pod's secrets.
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: cpu-manager, mountPath: /var/lib/kubelet/cpu_manager_state, readOnly: true}
            - {name: memory-manager, mountPath: /var/lib/kubelet/memory_manager_state, readOnly: true}
            - {name: netns, mountPath: "/var/run/netns", readOnly: true, mountPropagation: HostToContainer}
            - {name: mount-table, mountPath: /host/mountinfo, readOnly: true}
      volumes:
        - name: config
          configMap: {name: nearfar}
        - name: state
          hostPath: {path: /run/nearfar, type: DirectoryOrCreate}
        - name: nri
          hostPath: {path: "/var/run/nri", type: DirectoryOrCreate}
        - name: sysfs
          hostPath: {path: /sys, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: pod-resources
          hostPath: {path: "/var/lib/kubelet/pod-resources", type: Directory}
        - name: cpu-manager
          hostPath: {path: "/var/lib/kubelet/cpu_manager_state", type: File}
        - name: memory-manager
          hostPath: {path: "/var/lib/kubelet/memory_manager_state", type: File}
        - name: netns
          hostPath: {path: "/var/run/netns", type: DirectoryOrCreate}
        - name: mount-table
          hostPath: {path: "/proc/1/mountinfo", type: File}
