{{- $name := include "nearfar.name" . -}}
{{- $host := .Values.host -}}
{{- $metrics := .Values.metrics -}}
{{- $needs := include "nearfar.quietNeeds" . | splitList " " -}}
{{- $capabilities := concat (empty $host.networkNamespaces | ternary list (list "NET_ADMIN")) (has "partitions" $needs | ternary (list "SYS_ADMIN") list) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "nearfar.selector" (list . "agent") | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # A second agent on a node waits for the first to end, so a surge would never become ready.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }}}
  template:
    metadata:
      labels:
        {{- merge (include "nearfar.labels" (list . "agent") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "nearfar.scheduling" . | nindent 6 }}
      # So that it starts before the pod network does, and hears the host's link events.
      hostNetwork: true
      enableServiceLinks: false
      containers:
        - name: nearfar
          {{- include "nearfar.image" . | nindent 10 }}
          args:
            - run
            - --metrics-address={{ include "nearfar.address" (list $metrics.host $metrics.port) }}
            - --log-level={{ .Values.logLevel }}
          # In the environment, so that `nearfar doctor` in this container finds them too.
          env:
            - {name: NEARFAR_NRI_SOCKET, value: /var/run/nri/{{ base $host.nriSocket }}}
            - {name: NEARFAR_CONFIG, value: /etc/nearfar/config.yaml}
            - {name: NEARFAR_SYSFS, value: /host/sys}
            - {name: NEARFAR_CGROUP_ROOT, value: /host/sys/fs/cgroup}
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_UID
              valueFrom: {fieldRef: {fieldPath: metadata.uid}}
          ports:
            - {name: metrics, containerPort: {{ $metrics.port }}}
          startupProbe:
            httpGet: {{ include "nearfar.probeRequest" (list $metrics.host "/healthz") }}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {{ include "nearfar.probeRequest" (list $metrics.host "/healthz") }}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            httpGet: {{ include "nearfar.probeRequest" (list $metrics.host "/readyz") }}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "nearfar.hostAccess" . | nindent 12 }}
            {{- include "nearfar.confinement" $capabilities | nindent 12 }}
          volumeMounts:
            - {name: config, mountPath: /etc/nearfar, readOnly: true}
            - {name: state, mountPath: /run/nearfar}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
            - {name: sysfs, mountPath: /host/sys, readOnly: true}
            - {name: cgroups, mountPath: /host/sys/fs/cgroup}
            {{- if has "interrupts" $needs }}
            - {name: interrupts, mountPath: /host/proc/irq}
            # Not irqbalance's own folder, which systemd makes anew at each restart.
            - {name: run, mountPath: /host/run, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if has "classes" $needs }}
            - {name: cpus, mountPath: /host/sys/devices/system/cpu}
            {{- end }}
            {{- if $host.kubeletDirectory }}
            # Not the kubelet's whole directory, which holds every pod's secrets.
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: cpu-manager, mountPath: /var/lib/kubelet/cpu_manager_state, readOnly: true}
            - {name: memory-manager, mountPath: /var/lib/kubelet/memory_manager_state, readOnly: true}
            {{- end }}
            {{- with $host.networkNamespaces }}
            - {name: netns, mountPath: {{ quote . }}, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if $host.mountTable }}
            - {name: mount-table, mountPath: /host/mountinfo, readOnly: true}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: state
          hostPath: {path: /run/nearfar, type: DirectoryOrCreate}
        - name: nri
          hostPath: {path: {{ dir $host.nriSocket | quote }}, type: DirectoryOrCreate}
        - name: sysfs
          hostPath: {path: /sys, type: Directory}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- if has "interrupts" $needs }}
        - name: interrupts
          hostPath: {path: /proc/irq, type: Directory}
        - name: run
          hostPath: {path: /run, type: Directory}
        {{- end }}
        {{- if has "classes" $needs }}
        - name: cpus
          hostPath: {path: /sys/devices/system/cpu, type: Directory}
        {{- end }}
        {{- with $host.kubeletDirectory }}
        - name: pod-resources
          hostPath: {path: {{ print . "/pod-resources" | quote }}, type: Directory}
        - name: cpu-manager
          hostPath: {path: {{ print . "/cpu_manager_state" | quote }}, type: File}
        - name: memory-manager
          hostPath: {path: {{ print . "/memory_manager_state" | quote }}, type: File}
        {{- end }}
        {{- with $host.networkNamespaces }}
        - name: netns
          hostPath: {path: {{ quote . }}, type: DirectoryOrCreate}
        {{- end }}
        {{- with $host.mountTable }}
        - name: mount-table
          hostPath: {path: {{ quote . }}, type: File}
        {{- end }}
