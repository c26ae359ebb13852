# The router gets whole cores next to its NIC, with its huge pages on the same node. Otherwise it is refused.
#   nearfar plan --machine 2x8x2,memory=32Gi,hugepages-1Gi=8Gi,nic=ens1@1 --config examples/config/dpdk-router.yaml examples/dpdk-router.yaml
apiVersion: v1
kind: Pod
metadata:
  name: router
  labels: {app: router}
spec:
  containers:
    - name: router
      image: busybox
      command: [sleep, infinity]
      resources: {limits: {cpu: 4, memory: 2Gi, hugepages-1Gi: 4Gi}}
