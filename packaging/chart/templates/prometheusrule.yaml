{{- $options := (.Values.monitoring).prometheusRule | default dict -}}
{{- if $options.enabled -}}
{{- $group := (.Files.Get "files/alerts.yaml" | fromYaml).groups | first -}}
{{- $disabled := $options.disabledAlerts | default list -}}
{{- $names := list -}}
{{- $rules := list -}}
{{- range $rule := $group.rules -}}
{{- $names = append $names $rule.alert -}}
{{- if not (has $rule.alert $disabled) -}}
{{- $link := splitList "#" $rule.annotations.runbook_url -}}
{{- $_ := set $rule.annotations "runbook_url" (print ($options.runbookUrl | default (first $link)) "#" (last $link)) -}}
{{- $_ := mergeOverwrite $rule.labels ($options.alertLabels | default dict) -}}
{{- $rules = append $rules $rule -}}
{{- end -}}
{{- end -}}
{{- range $disabled -}}
{{- if not (has . $names) -}}
{{- fail (printf "monitoring.prometheusRule.disabledAlerts: there is no alert %q; use one of %s" . (join ", " $names)) -}}
{{- end -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "nearfar.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "nearfar.labels" (list . "agent") | fromYaml) ($options.labels | default dict) | toYaml | nindent 4 }}
spec:
  groups:
    {{- set $group "rules" $rules | list | toYaml | nindent 4 }}
{{- end }}
