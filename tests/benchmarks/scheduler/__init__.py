"""The extender on a large cluster."""
