# The taint keeps everyone else off socket 1; the selector keeps the database on it.
#   nearfar plan --machine 2x2x4x2 --config examples/config/dedicated-socket.yaml examples/dedicated-socket.yaml
apiVersion: v1
kind: Pod
metadata:
  name: database
  annotations:
    nearfar/placement: |
      database:
        nodeSelector: {dedicated: db}
        tolerations: [{key: dedicated, value: db, effect: NoSchedule}]
spec:
  containers:
    - name: database
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 12, memory: 16Gi}}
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
      resources: {requests: {cpu: 1}}
