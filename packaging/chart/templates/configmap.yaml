{{- $mounted := dict -}}
{{- if .Values.host.mountTable -}}
{{- $mounted = dict "devices" (dict "mountTable" "/host/mountinfo") -}}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nearfar.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
data:
  config.yaml: |
    {{- mergeOverwrite $mounted .Values.config | toYaml | nindent 4 }}
