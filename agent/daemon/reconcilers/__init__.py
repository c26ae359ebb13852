"""One reconciler for each thing that the agent writes."""
