{{/* Not empty if the agent of any node publishes a NodePlacement. */}}
{{- define "nearfar.publishes" -}}
{{- $config := .Values.config | default dict -}}
{{- if and (.Values.scheduler).enabled (not (kindIs "bool" ($config.kubernetes).nodePlacement)) }}yes{{ end -}}
{{- range $layer := prepend ($config.overrides | default list) $config -}}
{{- if ($layer.kubernetes).nodePlacement }}yes{{ end -}}
{{- end -}}
{{- end -}}

{{/*
The agents' rights on NodePlacements, if any. They hear a minute after an upgrade that the object is
switched off, so that one revision still lets them take it away.
*/}}
{{- define "nearfar.nodePlacementVerbs" -}}
{{- if include "nearfar.publishes" . -}}
get, create, update, delete
{{- else if .Release.IsUpgrade -}}
{{- range (lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (include "nearfar.name" .)).rules -}}
{{- if and (has "nodeplacements" (.resources | default list)) (has "create" .verbs) }}get, delete{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* Not empty if the admission policy is wanted and can work. Both it and the node's name in a token came with 1.30. */}}
{{- define "nearfar.confinesAgents" -}}
{{- $wanted := dig "enabled" true (.Values.admissionPolicy | default dict) -}}
{{- if and $wanted (semverCompare ">=1.30" (include "nearfar.kubeVersion" .)) }}yes{{ end -}}
{{- end -}}
