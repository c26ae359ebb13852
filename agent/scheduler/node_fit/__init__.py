"""Whether Kubernetes' own filters would let a pod onto a Node, and if not, why."""
