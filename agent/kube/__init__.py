"""Optional clients of the API server and the kubelet."""
