{{- /* GKE admits a pod of a system priority class only where a quota covers it, as in kube-system. */ -}}
{{- $classes := list -}}
{{- range list .Values.priorityClassName (and (.Values.scheduler).enabled (.Values.scheduler).priorityClassName) -}}
{{- if hasPrefix "system-" (toString .) }}{{ $classes = append $classes . | uniq }}{{ end -}}
{{- end -}}
{{- if and $classes (ne .Release.Namespace "kube-system") -}}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ include "nearfar.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: {{ toJson $classes }}}
{{- end }}
