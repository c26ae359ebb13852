{{- $name := include "nearfar.name" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  {{- if or (include "nearfar.uses" (list . "priorities")) (include "nearfar.publishes" .) }}
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  {{- end }}
  {{- if include "nearfar.uses" (list . "priorities") }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  {{- end }}
  {{- if include "nearfar.uses" (list . "events") }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  {{- end }}
  - apiGroups: [topology.node.k8s.io]
    resources: [noderesourcetopologies]
    {{- if include "nearfar.uses" (list . "nodeResourceTopology") }}
    verbs: [get, create, update, delete]
    {{- else }}
    # To take away the objects from when it was on.
    verbs: [get, delete]
    {{- end }}
  {{- with include "nearfar.nodePlacementVerbs" . }}
  - apiGroups: [nearfar.internal]
    resources: [nodeplacements]
    verbs: [{{ . }}]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ .Release.Namespace | quote }}
