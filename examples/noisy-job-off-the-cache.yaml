# Nothing labelled app=batch may use the trader's L3 cache, whether it starts before or after the trader.
#   nearfar plan --machine l3=4,cores=4,threads=2 examples/noisy-job-off-the-cache.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: crunch
spec:
  template:
    metadata:
      labels: {app: batch}
    spec:
      restartPolicy: Never
      containers:
        - name: worker
          image: busybox
          command: [sleep, "3600"]
          resources:
            requests: {cpu: 2}
            limits: {cpu: 20}
---
apiVersion: v1
kind: Pod
metadata:
  name: trader
  annotations:
    nearfar/placement: |
      trader:
        within: l3
        wholeCores: true
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - labelSelector: {matchLabels: {app: batch}}
              topologyKey: l3
spec:
  containers:
    - name: trader
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 4Gi}}
