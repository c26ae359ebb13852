"""Checks that a node can run the agent. None of them changes anything."""
