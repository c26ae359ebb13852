{{- $monitor := (.Values.monitoring).podMonitor | default dict -}}
{{- if $monitor.enabled -}}
{{- if or (hasPrefix "127." .Values.metrics.host) (eq .Values.metrics.host "::1") -}}
{{- fail (printf "monitoring.podMonitor: Prometheus cannot reach metrics.host %s; set it to 0.0.0.0, or to :: for IPv6" .Values.metrics.host) -}}
{{- end -}}
{{- $names := dict "agent" (include "nearfar.name" .) -}}
{{- if include "nearfar.scheduler.mode" . }}{{ $_ := set $names "scheduler" (include "nearfar.scheduler.name" .) }}{{ end -}}
{{- range $component, $name := $names }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | quote }}
  labels:
    {{- merge (include "nearfar.labels" (list $ $component) | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  # The job is "nearfar" whatever the release is called. The alerts and dashboards rely on that.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "nearfar.selector" (list $ $component) | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- if eq $component "agent" }}
      # A container's series keep their own namespace, and do not get the agent's.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        # A node's series then go on when its agent is replaced.
        - {action: labeldrop, regex: pod|container}
      {{- else }}
      relabelings:
        # The job "nearfar" has only agents.
        - {action: replace, replacement: nearfar-scheduler, targetLabel: job}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
      {{- end }}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
