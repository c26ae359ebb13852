# Each shard has an L3 cache to itself. Every other container runs on the remaining caches.
#   nearfar plan --machine sockets=2,l3=4,cores=4,threads=2 --config examples/config/redis-shards.yaml examples/redis-shards.yaml
apiVersion: v1
kind: Pod
metadata:
  name: web
  labels: {app: web}
spec:
  containers:
    - name: web
      image: busybox
      command: [sleep, infinity]
      resources: {requests: {cpu: 4}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  replicas: 3
  selector:
    matchLabels: {app: redis}
  template:
    metadata:
      labels: {app: redis}
    spec:
      containers:
        - name: redis
          image: busybox
          command: [sleep, infinity]
          resources: {requests: {cpu: 2}, limits: {memory: 2Gi}}
        - name: exporter
          image: busybox
          command: [sleep, infinity]
          resources: {requests: {cpu: 50m}}
