{{- $options := (.Values.monitoring).dashboards | default dict -}}
{{- if $options.enabled -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "nearfar.name" . }}-dashboards
  namespace: {{ $options.namespace | default .Release.Namespace | quote }}
  labels:
    {{- merge (include "nearfar.labels" (list . "dashboards") | fromYaml) ($options.labels | default dict) | toYaml | nindent 4 }}
  {{- with $options.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
