"""The cluster's part: tells kube-scheduler which nodes can take a pod, and evicts stranded pods."""
