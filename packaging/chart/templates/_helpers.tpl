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
{{- include "nearfar.imageOf" (list .Values.image .Chart.AppVersion) -}}
{{- end -}}

{{/* Takes an image's values and its default tag. */}}
{{- define "nearfar.imageOf" -}}
{{- $image := first . -}}
{{- $tag := print ":" ($image.tag | default (last .)) -}}
image: {{ print $image.repository (empty $image.digest | ternary $tag (print "@" $image.digest)) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
{{- end -}}

{{/* The cluster's version, without a vendor's suffix such as -eks-1234. */}}
{{- define "nearfar.kubeVersion" -}}
v{{ regexFind "[0-9]+\\.[0-9]+\\.[0-9]+" .Capabilities.KubeVersion.Version | default (print .Capabilities.KubeVersion.Major "." .Capabilities.KubeVersion.Minor ".0") }}
{{- end -}}

{{/* The agent's pod and the release's share this, so that the release runs on the nodes that have an agent. */}}
{{- define "nearfar.scheduling" -}}
{{- include "nearfar.schedulingOf" (list . .Values) -}}
{{- end -}}

{{/* Takes the context, and the values that say where a pod runs. */}}
{{- define "nearfar.schedulingOf" -}}
priorityClassName: {{ (last .).priorityClassName | quote }}
{{- range $key := list "nodeSelector" "affinity" "tolerations" }}
{{- with get (last $) $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- with (first .).Values.image.pullSecrets }}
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

{{/* Takes a host and a port. */}}
{{- define "nearfar.address" -}}
{{ contains ":" (first .) | ternary (print "[" (first .) "]") (first .) }}:{{ last . }}
{{- end -}}

{{/* Takes the host that a pod listens on, and a path. The kubelet asks at the pod's address unless told another. */}}
{{- define "nearfar.probeRequest" -}}
{{- $request := dict "path" (last .) "port" "metrics" -}}
{{- if not (has (first .) (list "" "0.0.0.0" "::")) }}{{ $_ := set $request "host" (first .) }}{{ end -}}
{{- toJson $request -}}
{{- end -}}

{{/* Takes the context and a key of `kubernetes` that is on by default. Not empty if it is on for any node. */}}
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

{{/* Fails if a policy needs a CPU label that is not built in, and that no zone has. Takes the configuration. */}}
{{- define "nearfar.checkPolicies" -}}
{{- $layers := prepend (.overrides | default list) . -}}
{{- $known := list "machine" "socket" "die" "numa" "l3" "cluster" "core" "core-type" "isolated" -}}
{{- range $layer := $layers -}}
{{- range $zone := $layer.zones -}}
{{- $known = concat $known (keys ($zone.labels | default dict) | sortAlpha) | uniq -}}
{{- end -}}
{{- end -}}
{{- $ofNodes := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" "failure-domain.beta.kubernetes.io/zone" "topology.kubernetes.io/region" "failure-domain.beta.kubernetes.io/region" "kubernetes.io/os" "beta.kubernetes.io/os" "kubernetes.io/arch" "beta.kubernetes.io/arch" -}}
{{- range $layer := $layers -}}
{{- range $policy := $layer.policies -}}
{{- $rules := $policy.placement | default dict -}}
{{- $needed := concat (list $rules.within $rules.own $rules.distribute) (keys ($rules.nodeSelector | default dict)) -}}
{{- range $label := compact $needed | toStrings -}}
{{- if not (or (has $label $known) (has $label $ofNodes)) -}}
{{- fail (printf "config: the policy %q would refuse every container that it is for: no CPU has the label %q; use one of %s" (toString $policy.name) $label (join ", " $known)) -}}
{{- end -}}
{{- end -}}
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
