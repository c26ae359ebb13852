# The configuration for ../dpdk-router.yaml.
policies:
  - name: router
    select: {labels: {app: router}, container: router}
    placement: {within: numa, wholeCores: true, localMemory: true, nearDevices: [ens1]}
    preferences: {strict.topologyhints: true}
    enforce: true
