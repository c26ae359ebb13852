# The agent's configuration for ../dedicated-socket.yaml.
# Change the effect to NoExecute to move off the containers that are there already.
zones:
  - zone: socket/1
    labels: {dedicated: db}
    taints: [{key: dedicated, value: db, effect: NoSchedule}]
