{{- /*
Before `helm uninstall` removes the agents, a DaemonSet runs `nearfar release` beside each of them.
Helm waits for Jobs but not for DaemonSets, so a Job waits for that one.
*/ -}}
{{- if .Values.releaseOnUninstall.enabled -}}
{{- $name := print (include "nearfar.name" .) "-release" -}}
{{- $sweeps := include "nearfar.nodePlacementVerbs" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nearfar.releaseHook" (list . 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nearfar.releaseHook" (list . 0) | nindent 2 }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [{{ $name }}]
    verbs: [get, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nearfar.releaseHook" (list . 1) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- if $sweeps }}
---
# For the NodePlacements of nodes that no longer have an agent.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- omit (include "nearfar.releaseHook" (list . 0) | fromYaml) "namespace" | toYaml | nindent 2 }}
rules:
  - apiGroups: [nearfar.internal]
    resources: [nodeplacements]
    verbs: [deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- omit (include "nearfar.releaseHook" (list . 1) | fromYaml) "namespace" | toYaml | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nearfar.releaseHook" (list . 2) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nearfar.selector" (list . "release") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nearfar.labels" (list . "release") | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      {{- include "nearfar.scheduling" . | nindent 6 }}
      hostNetwork: true
      terminationGracePeriodSeconds: 1
      initContainers:
        - name: release
          {{- include "nearfar.image" . | nindent 10 }}
          args: [release]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "nearfar.hostAccess" . | nindent 12 }}
            {{- include "nearfar.confinement" list | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /run/nearfar, readOnly: true}
      containers:
        - name: done
          {{- include "nearfar.image" . | nindent 10 }}
          command: [python3, -ISc, "import time; time.sleep(86400)"]
          securityContext:
            runAsUser: 65534
            {{- include "nearfar.confinement" list | nindent 12 }}
      volumes:
        - name: state
          hostPath: {path: /run/nearfar, type: DirectoryOrCreate}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "nearfar.releaseHook" (list . 3) | nindent 2 }}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- include "nearfar.labels" (list . "release-wait") | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "nearfar.scheduling" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: wait
          {{- include "nearfar.image" . | nindent 10 }}
          command: [python3, -Im, agent.kube.uninstall]
          args: [{{ .Release.Namespace | quote }}, {{ $name }}, {{ .Values.releaseOnUninstall.timeoutSeconds | quote }}{{ if $sweeps }}, --delete-node-placements{{ end }}]
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            runAsUser: 65534
            {{- include "nearfar.confinement" list | nindent 12 }}
{{- end }}
