# The services have exclusive CPUs, and BestEffort batch work soaks up their idle time. The database lends nothing.
#   nearfar plan --machine sockets=2,cores=4,threads=2 --config examples/config/services-lend-to-batch.yaml examples/services-lend-to-batch.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: api
spec:
  replicas: 2
  selector:
    matchLabels: {app: api}
  template:
    metadata:
      labels: {app: api, tier: service}
    spec:
      containers:
        - name: api
          image: busybox
          command: [sleep, infinity]
          resources: {limits: {cpu: 4, memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: database
spec:
  containers:
    - name: database
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 2, memory: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  containers:
    - name: web
      image: busybox
      command: [sleep, infinity]
      resources: {requests: {cpu: 500m}}
---
apiVersion: v1
kind: Pod
metadata:
  name: batch
spec:
  containers:
    - name: batch
      image: busybox
      command: [sleep, infinity]
