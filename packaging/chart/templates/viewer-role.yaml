{{- if (.Values.viewerRole).enabled -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "nearfar.name" . }}-viewer
  labels:
    {{- include "nearfar.labels" (list . "viewer") | nindent 4 }}
rules:
  - apiGroups: [nearfar.internal]
    resources: [nodeplacements]
    verbs: [get, list, watch]
{{- end }}
