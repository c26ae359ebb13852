"""The hardware tree: CPU sets, zones, memory nodes and devices."""
