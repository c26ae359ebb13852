{{/* "own" for a kube-scheduler of the chart's own, "extender" for only the extender, or nothing. Fails on bad values. */}}
{{- define "nearfar.scheduler.mode" -}}
{{- $scheduler := .Values.scheduler | default dict -}}
{{- if $scheduler.enabled -}}
{{- range list "name" "replicas" "extender" "kubeScheduler" "probeTimeoutSeconds" -}}
{{- if not (hasKey $scheduler .) -}}
{{- fail (printf "scheduler.%s is missing; upgrade with --reset-then-reuse-values, not --reuse-values" .) -}}
{{- end -}}
{{- end -}}
{{- if not (include "nearfar.publishes" .) -}}
{{- fail "scheduler.enabled needs the agents' NodePlacements, but config.kubernetes.nodePlacement is false; remove that key" -}}
{{- end -}}
{{- $other := $scheduler.extenderOnly | ternary .Values.metrics.port 10259 | int -}}
{{- if ne 3 (list $other (int $scheduler.extender.port) (int $scheduler.extender.metricsPort) | uniq | len) -}}
{{- fail (printf "scheduler.extender: port and metricsPort must differ from each other, and from %d, which %s uses" $other ($scheduler.extenderOnly | ternary "the agent" "kube-scheduler")) -}}
{{- end -}}
{{- if $scheduler.extenderOnly -}}
extender
{{- else if eq $scheduler.name "default-scheduler" -}}
{{- fail "scheduler.name: two schedulers would both bind the pods of default-scheduler; to extend that one, set scheduler.extenderOnly" -}}
{{- else if semverCompare "<1.25" (include "nearfar.kubeVersion" .) -}}
{{- fail (printf "scheduler.enabled needs Kubernetes 1.25 or later, and this is %s" .Capabilities.KubeVersion.Version) -}}
{{- else -}}
own
{{- end -}}
{{- else if ($scheduler.descheduling).enabled -}}
{{- fail "scheduler.descheduling.enabled needs scheduler.enabled, since the extender does the evicting" -}}
{{- end -}}
{{- end -}}

{{- define "nearfar.scheduler.name" -}}
{{ include "nearfar.name" . }}-scheduler
{{- end -}}

{{- define "nearfar.scheduler.subjects" -}}
{{ list (dict "kind" "ServiceAccount" "name" (include "nearfar.scheduler.name" .) "namespace" .Release.Namespace) | toJson }}
{{- end -}}

{{- define "nearfar.scheduler.clusterMetadata" -}}
name: {{ include "nearfar.scheduler.name" . }}
labels:
  {{- include "nearfar.labels" (list . "scheduler") | nindent 2 }}
{{- end -}}

{{- define "nearfar.scheduler.metadata" -}}
{{ include "nearfar.scheduler.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{/* What any kube-scheduler's configuration needs. Takes the extender's values. */}}
{{- define "nearfar.scheduler.stanza" -}}
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:{{ .port }}
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    nodeCacheCapable: true
    weight: {{ .weight }}
    httpTimeout: {{ .timeoutSeconds }}s
    ignorable: {{ .ignorable }}
{{- end -}}

{{- define "nearfar.scheduler.configuration" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $lease := dict "leaderElect" true "resourceName" (include "nearfar.scheduler.name" .) "resourceNamespace" .Release.Namespace -}}
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
enableProfiling: false
leaderElection:
  {{- merge $lease ($scheduler.kubeScheduler.leaderElection | default dict) | toYaml | nindent 2 }}
profiles:
  {{- merge (dict "schedulerName" $scheduler.name) ($scheduler.kubeScheduler.profile | default dict) | list | toYaml | nindent 2 }}
{{ include "nearfar.scheduler.stanza" $scheduler.extender }}
{{- end -}}

{{/* Takes the context, and the defaults of `affinity` and `tolerations`. */}}
{{- define "nearfar.scheduler.pod" -}}
{{- $where := pick (first .).Values.scheduler "priorityClassName" "nodeSelector" "affinity" "tolerations" -}}
{{- range $key, $default := last . }}{{ $_ := set $where $key (get $where $key | default $default) }}{{ end -}}
serviceAccountName: {{ include "nearfar.scheduler.name" (first .) }}
{{ include "nearfar.schedulingOf" (list (first .) $where) }}
enableServiceLinks: false
securityContext: {runAsNonRoot: true, runAsUser: 65534, runAsGroup: 65534}
{{- end -}}

{{/* Takes the context, the request that shows life, and the one that shows readiness. */}}
{{- define "nearfar.scheduler.probes" -}}
{{- $timeout := (first .).Values.scheduler.probeTimeoutSeconds -}}
startupProbe: {httpGet: {{ index . 1 }}, periodSeconds: 5, timeoutSeconds: {{ $timeout }}, failureThreshold: 120}
livenessProbe: {httpGet: {{ index . 1 }}, periodSeconds: 20, timeoutSeconds: {{ $timeout }}, failureThreshold: 4}
readinessProbe: {httpGet: {{ index . 2 }}, periodSeconds: 10, timeoutSeconds: {{ $timeout }}}
{{- end -}}

{{/* The extender's container. Takes the context, and the host of its probes and metrics. */}}
{{- define "nearfar.scheduler.extender" -}}
{{- $top := first . -}}
{{- $host := last . -}}
{{- $extender := $top.Values.scheduler.extender -}}
name: extender
{{ include "nearfar.image" $top }}
args:
  - scheduler
  # Callers are not authenticated, so this stays on loopback.
  - --listen=127.0.0.1:{{ $extender.port }}
  - {{ print "--metrics-address=" (include "nearfar.address" (list $host $extender.metricsPort)) | quote }}
  - --log-level={{ $top.Values.logLevel }}
  {{- $descheduling := $top.Values.scheduler.descheduling | default dict }}
  {{- if $descheduling.enabled }}
  - --deschedule{{ if $descheduling.dryRun }}-dry-run{{ end }}
  - --deschedule-lease={{ $top.Release.Namespace }}/{{ include "nearfar.name" $top }}-descheduler
  {{- range $key, $flag := dict "afterSeconds" "after" "intervalSeconds" "interval" "retries" "retries" }}
  {{- if hasKey $descheduling $key }}
  - --deschedule-{{ $flag }}={{ get $descheduling $key }}
  {{- end }}
  {{- end }}
  {{- end }}
ports:
  - {name: metrics, containerPort: {{ $extender.metricsPort }}}
{{ include "nearfar.scheduler.probes" (list $top (include "nearfar.probeRequest" (list $host "/healthz")) (include "nearfar.probeRequest" (list $host "/readyz"))) }}
resources:
  {{- toYaml ($extender.resources | default dict) | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  {{- include "nearfar.confinement" list | nindent 2 }}
{{- end -}}
