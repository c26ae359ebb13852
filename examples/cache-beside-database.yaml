# The cache runs in its database's NUMA node, and follows if the database restarts elsewhere.
# It comes first here: it is refused until the database is up, and starts on the kubelet's retry.
#   nearfar plan --machine sockets=2,nodes=2,cores=4,threads=2 examples/cache-beside-database.yaml
apiVersion: v1
kind: Pod
metadata:
  name: cache
  annotations:
    nearfar/placement: |
      cache:
        podAffinity:
          requiredDuringSchedulingRequiredDuringExecution:
            - labelSelector: {matchLabels: {app: database}}
              topologyKey: numa
spec:
  containers:
    - name: cache
      image: busybox
      command: [sleep, infinity]
      resources:
        requests: {cpu: 500m, memory: 1Gi}
        limits: {memory: 2Gi}
---
apiVersion: v1
kind: Pod
metadata:
  name: database
  labels: {app: database}
spec:
  containers:
    - name: database
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 8Gi}}
