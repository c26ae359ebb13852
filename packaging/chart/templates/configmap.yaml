{{- $config := deepCopy .Values.config -}}
{{- include "nearfar.checkProfiles" $config -}}
{{- include "nearfar.checkPolicies" $config -}}
{{- $devices := $config.devices | default dict -}}
{{- if and .Values.host.mountTable (not $devices.mountTable) -}}
{{- $_ := set $config "devices" (set $devices "mountTable" "/host/mountinfo") -}}
{{- end -}}
{{- $kubernetes := $config.kubernetes | default dict -}}
{{- if and (.Values.scheduler).enabled (not (kindIs "bool" $kubernetes.nodePlacement)) -}}
{{- $_ := set $config "kubernetes" (set $kubernetes "nodePlacement" true) -}}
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
