# Each server gets one thread on each of 12 cores, in one NUMA node. The sibling threads stay shared.
#   nearfar plan --machine 2x2x16x2 --config examples/config/inference-servers.yaml examples/inference-servers.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: vllm
spec:
  replicas: 4
  selector:
    matchLabels: {app: vllm}
  template:
    metadata:
      labels: {app: vllm}
    spec:
      containers:
        - name: vllm
          image: busybox
          command: [sleep, infinity]
          resources: {requests: {memory: 4Gi}, limits: {cpu: 12, memory: 8Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: gateway
  labels: {app: gateway}
spec:
  containers:
    - name: gateway
      image: busybox
      command: [sleep, infinity]
      resources: {requests: {cpu: 1}}
