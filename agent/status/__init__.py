"""The status socket, probes and metrics."""
