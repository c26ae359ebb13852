{{- $monitor := (.Values.monitoring).podMonitor | default dict -}}
{{- if $monitor.enabled -}}
{{- if or (hasPrefix "127." .Values.metrics.host) (eq .Values.metrics.host "::1") -}}
{{- fail (printf "monitoring.podMonitor: Prometheus cannot reach metrics.host %s; set it to 0.0.0.0, or to :: for IPv6" .Values.metrics.host) -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "nearfar.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (include "nearfar.labels" (list . "agent") | fromYaml) ($monitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  # The job is "nearfar" whatever the release is called. The alerts and dashboards rely on that.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      {{- include "nearfar.selector" (list . "agent") | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      # A container's series keep their own namespace, and do not get the agent's.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        # A node's series then go on when its agent is replaced.
        - {action: labeldrop, regex: pod|container}
      {{- with $monitor.metricRelabelings }}
      metricRelabelings:
        {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
