{{- /* The stock kube-scheduler under a name of its own, with the extender on its loopback. */ -}}
{{- if eq (include "nearfar.scheduler.mode" .) "own" -}}
{{- $scheduler := .Values.scheduler -}}
{{- $selector := dict "matchLabels" (include "nearfar.selector" (list . "scheduler") | fromYaml) -}}
{{- $configuration := include "nearfar.scheduler.configuration" . -}}
{{- $apart := dict "weight" 100 "podAffinityTerm" (dict "topologyKey" "kubernetes.io/hostname" "labelSelector" $selector) -}}
{{- $affinity := dict "podAntiAffinity" (dict "preferredDuringSchedulingIgnoredDuringExecution" (list $apart)) -}}
{{- $health := dict "path" "/healthz" "port" "https" "scheme" "HTTPS" | toJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
data:
  kube-scheduler.yaml: |
    {{- $configuration | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
spec:
  replicas: {{ $scheduler.replicas }}
  selector:
    {{- toYaml $selector | nindent 4 }}
  template:
    metadata:
      labels:
        {{- merge (include "nearfar.labels" (list . "scheduler") | fromYaml) ($scheduler.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- /* kube-scheduler reads its configuration only when it starts. */}}
        {{- merge (dict "checksum/configuration" (sha256sum $configuration)) ($scheduler.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      {{- include "nearfar.scheduler.pod" (list . (dict "affinity" $affinity)) | nindent 6 }}
      containers:
        - {{ include "nearfar.scheduler.extender" (list . "") | indent 10 | trim }}
        - name: kube-scheduler
          {{- include "nearfar.imageOf" (list $scheduler.kubeScheduler.image (include "nearfar.kubeVersion" .)) | nindent 10 }}
          command:
            - kube-scheduler
            - --config=/etc/kube-scheduler/kube-scheduler.yaml
            # It then needs no right in kube-system. Its own metrics take a token, but no client certificate.
            - --authentication-skip-lookup
            {{- range $scheduler.kubeScheduler.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: https, containerPort: 10259}
          {{- include "nearfar.scheduler.probes" (list . $health $health) | nindent 10 }}
          resources:
            {{- toYaml ($scheduler.kubeScheduler.resources | default dict) | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "nearfar.confinement" list | nindent 12 }}
          volumeMounts:
            - {name: configuration, mountPath: /etc/kube-scheduler, readOnly: true}
      volumes:
        - name: configuration
          configMap: {name: {{ include "nearfar.scheduler.name" . }}}
---
# kube-scheduler would make it, but then no uninstall would delete it.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
{{- if gt (int $scheduler.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "nearfar.scheduler.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    {{- toYaml $selector | nindent 4 }}
{{- end }}
{{- end }}
