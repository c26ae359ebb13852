{{- /* The rights that descheduling adds to the extender's, and the Lease that records its evictions. */ -}}
{{- $options := (.Values.scheduler).descheduling | default dict -}}
{{- if and (include "nearfar.scheduler.mode" .) $options.enabled -}}
{{- $name := print (include "nearfar.name" .) "-descheduler" -}}
{{- $metadata := dict "name" $name "labels" (include "nearfar.labels" (list . "scheduler") | fromYaml) -}}
{{- $namespaced := merge (dict "namespace" .Release.Namespace) $metadata -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  # A dry run needs it too, to ask the disruption budgets.
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- if not $options.dryRun }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: {{ include "nearfar.scheduler.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- toYaml $namespaced | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get{{ if not $options.dryRun }}, update{{ end }}]
  {{- if not $options.dryRun }}
  # For when somebody deletes the Lease to clear the record. RBAC cannot confine this verb to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- toYaml $namespaced | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ include "nearfar.scheduler.subjects" . }}
---
# The extender would make it, but then no uninstall would delete it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- toYaml $namespaced | nindent 2 }}
{{- end }}
