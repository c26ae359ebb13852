"""What a node would do with a pod, worked out away from that node."""
