{{- define "nearfar.name" -}}
{{- $name := contains "nearfar" .Release.Name | ternary .Release.Name (print .Release.Name "-nearfar") -}}
{{- $name | trunc 48 | trimSuffix "-" -}}
{{- end -}}

{{/* Takes the chart's context and a component's name. */}}
{{- define "nearfar.selector" -}}
app.kubernetes.io/name: nearfar
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "nearfar.labels" -}}
{{ include "nearfar.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end -}}

{{- define "nearfar.image" -}}
{{- $image := .Values.image -}}
{{- $tag := print ":" ($image.tag | default .Chart.AppVersion) -}}
image: {{ print $image.repository (empty $image.digest | ternary $tag (print "@" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{/* What all of the chart's pods share, so that the release runs on the nodes that have an agent. */}}
{{- define "nearfar.scheduling" -}}
priorityClassName: {{ .Values.priorityClassName | quote }}
{{- range $key := list "nodeSelector" "affinity" "tolerations" }}
{{- with get $.Values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* Takes the capabilities to keep. */}}
{{- define "nearfar.confinement" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
seccompProfile: {type: RuntimeDefault}
capabilities:
  drop: [ALL]
  {{- with . }}
  add: [{{ join ", " . }}]
  {{- end }}
{{- end -}}

{{/* Root owns the host's sockets and cgroup files, and SELinux keeps ordinary containers from them. */}}
{{- define "nearfar.hostAccess" -}}
runAsUser: 0
seLinuxOptions: {type: spc_t}
{{- end -}}

{{/* Takes the context and a key of `kubernetes`. Not empty if that part is on for any node. */}}
{{- define "nearfar.uses" -}}
{{- $config := (first .).Values.config | default dict -}}
{{- range $index, $layer := prepend ($config.overrides | default list) $config -}}
{{- $section := $layer.kubernetes | default dict -}}
{{- $says := or (eq $index 0) (hasKey $section (last $)) -}}
{{- if and $says (ne (get $section (last $) | toString) "false") }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/* Takes the context and the hook's weight. */}}
{{- define "nearfar.releaseHook" -}}
name: {{ include "nearfar.name" (first .) }}-release
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "nearfar.labels" (list (first .) "release") | nindent 2 }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: {{ last . | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{/* Fails if a defaultProfile names no profile, which a schema cannot tell. Takes the configuration. */}}
{{- define "nearfar.checkProfiles" -}}
{{- $known := list "spread" "pack" -}}
{{- range $layer := prepend (.overrides | default list) . -}}
{{- $known = concat $known (keys ($layer.profiles | default dict) | sortAlpha) | uniq -}}
{{- $name := $layer.defaultProfile -}}
{{- if and (kindIs "string" $name) (not (has $name $known)) -}}
{{- fail (printf "config: defaultProfile: there is no profile %q; use one of %s" $name (join ", " $known)) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The words partitions, interrupts and classes, each if some node's configuration needs access for it. */}}
{{- define "nearfar.quietNeeds" -}}
{{- $config := .Values.config | default dict -}}
{{- if .Values.host.keepQuietMounts }} interrupts classes{{ end -}}
{{- range $layer := prepend ($config.overrides | default list) $config -}}
{{- $quiet := $layer.quiet | default dict -}}
{{- range $level := list $quiet.default $quiet.allowed -}}
{{- if has $level (list "processes" "interrupts" "full") }} partitions{{ end -}}
{{- if has $level (list "interrupts" "full") }} interrupts{{ end -}}
{{- end -}}
{{- if $layer.cpuClasses }} classes{{ end -}}
{{- end -}}
{{- end -}}
