{{- /* Only the extender, on the loopback of each node that runs the cluster's own kube-scheduler. */ -}}
{{- if eq (include "nearfar.scheduler.mode" .) "extender" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $term := dict "matchExpressions" (list (dict "key" "node-role.kubernetes.io/control-plane" "operator" "Exists")) -}}
{{- $affinity := dict "nodeAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (dict "nodeSelectorTerms" (list $term))) -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "nearfar.selector" (list . "scheduler") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "nearfar.labels" (list . "scheduler") | fromYaml) ($scheduler.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $scheduler.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "nearfar.scheduler.pod" (list . (dict "affinity" $affinity "tolerations" (list (dict "operator" "Exists")))) | nindent 6 }}
      hostNetwork: true
      containers:
        - {{ include "nearfar.scheduler.extender" (list . .Values.metrics.host) | indent 10 | trim }}
{{- end }}
