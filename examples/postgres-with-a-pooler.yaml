# The pooler makes the pod Burstable. A policy still gives Postgres exclusive whole cores.
#   nearfar plan --machine 2x2x4x2 --config examples/config/postgres-with-a-pooler.yaml examples/postgres-with-a-pooler.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: pg
spec:
  replicas: 1
  selector:
    matchLabels: {app: pg}
  template:
    metadata:
      labels: {app: pg}
    spec:
      containers:
        - name: postgres
          image: busybox
          command: [sleep, infinity]
          resources: {limits: {cpu: 6, memory: 4Gi}}
        - name: pooler
          image: busybox
          command: [sleep, infinity]
          resources: {requests: {cpu: 200m}}
