"""The NRI plugin: the connection to the container runtime, and what each of its events does."""
