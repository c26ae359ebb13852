# On a hybrid chip, neither container ever runs on an efficiency core.
#   nearfar plan --machine cores=16,efficiency=8-15 examples/performance-cores-only.yaml
apiVersion: v1
kind: Pod
metadata:
  name: inference
  annotations:
    nearfar/placement: |
      "*":
        nodeSelector: {core-type: performance}
spec:
  containers:
    - name: model
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 4Gi}}
    - name: tokenizer
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 500m, memory: 256Mi}}
