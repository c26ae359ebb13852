{{- $config := deepCopy .Values.config -}}
{{- include "nearfar.checkProfiles" $config -}}
{{- $devices := $config.devices | default dict -}}
{{- if and .Values.host.mountTable (not $devices.mountTable) -}}
{{- $_ := set $config "devices" (set $devices "mountTable" "/host/mountinfo") -}}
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
    {{- toYaml $config | nindent 4 }}
