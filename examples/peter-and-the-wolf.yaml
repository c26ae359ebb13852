# Peter shares a NUMA node with the sheep and keeps to the other socket from the wolf,
# whichever of them starts first. The village has no rule, so it floats over what is left.
# Only the sheep is bound to its memory node. The others may use any node when theirs is full.
#   nearfar plan --machine sockets=2,nodes=2,cores=4,threads=2 examples/peter-and-the-wolf.yaml
apiVersion: v1
kind: Pod
metadata:
  name: meadow
  annotations:
    nearfar/affinity: |
      peter:
        - match: {key: name, operator: Equals, values: [sheep]}
          weight: 5
    nearfar/anti-affinity: |
      peter:
        - match: {key: name, operator: Equals, values: [wolf]}
          weight: 5
    pin-memory.nearfar/container.sheep: "true"
spec:
  containers:
    - name: sheep
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 1Gi}}
    - name: wolf
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 1Gi}}
    - name: peter
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 2, memory: 512Mi}}
---
apiVersion: v1
kind: Pod
metadata:
  name: village
spec:
  containers:
    - name: web
      image: busybox
      command: [sleep, infinity]
      resources: {requests: {cpu: 500m}}
