"""One monitor for each thing that the agent measures."""
