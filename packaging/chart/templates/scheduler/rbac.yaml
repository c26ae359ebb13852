{{- $mode := include "nearfar.scheduler.mode" . -}}
{{- if $mode -}}
{{- $name := include "nearfar.scheduler.name" . -}}
{{- $subjects := include "nearfar.scheduler.subjects" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "nearfar.scheduler.clusterMetadata" . | nindent 2 }}
rules:
  - apiGroups: [nearfar.internal]
    resources: [nodeplacements]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "nearfar.scheduler.clusterMetadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ $subjects }}
{{- if eq $mode "own" }}
{{- /* The cluster keeps these two roles equal to what its version of kube-scheduler needs. */}}
{{- range $suffix, $role := dict "kube" "system:kube-scheduler" "volume" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-{{ $suffix }}
  labels:
    {{- include "nearfar.labels" (list $ "scheduler") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects: {{ $subjects }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ $subjects }}
{{- end }}
{{- end }}
