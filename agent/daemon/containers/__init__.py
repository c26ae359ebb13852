"""The pods and containers on the node."""
