"""The one error that this package raises for a machine it cannot use."""


class TopologyError(ValueError):
    """A sysfs tree, machine spec or description that is unusable. The message says why."""
