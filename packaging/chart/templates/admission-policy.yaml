{{- /* RBAC cannot confine an agent to its own node's object, and a false one would mislead the scheduler. */ -}}
{{- if and (include "nearfar.nodePlacementVerbs" .) (include "nearfar.confinesAgents" .) -}}
{{- $name := print (include "nearfar.name" .) "-own-node" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [nearfar.internal]
        apiVersions: ["*"]
        resources: [nodeplacements]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: is-an-agent
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ include "nearfar.name" . }}"
  variables:
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"][?0].orValue("")
    - name: target
      expression: 'request.operation == "DELETE" ? oldObject.metadata.name : object.metadata.name'
  validations:
    - expression: variables.node != ""
      reason: Forbidden
      message: the token names no node; an agent must use the token of its own pod
    - expression: variables.node == "" || variables.node == variables.target
      reason: Forbidden
      messageExpression: '"the agent of " + variables.node + " may write only the NodePlacement of that node"'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "nearfar.labels" (list . "agent") | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
