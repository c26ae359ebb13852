"""Evicts pods that are stranded on their node, if another node would take them."""
