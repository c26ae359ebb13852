# No two replicas share a socket, so a third would be refused on this machine.
#   nearfar plan --machine sockets=2,nodes=2,cores=4,threads=2 examples/replicas-one-to-a-socket.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: router
spec:
  replicas: 2
  selector:
    matchLabels: {app: router}
  template:
    metadata:
      labels: {app: router}
      annotations:
        nearfar/placement: |
          router:
            podAntiAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - labelSelector: {matchLabels: {app: router}}
                  topologyKey: socket
    spec:
      containers:
        - name: router
          image: busybox
          command: [sleep, infinity]
          resources: {limits: {cpu: 4, memory: 2Gi}}
