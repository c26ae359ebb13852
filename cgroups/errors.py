"""What can be wrong with a cgroup, beyond the kernel's own errors."""


class PathError(ValueError):
    """A cgroup path that is malformed, or that would lead out of the root."""


class Absent(OSError):
    """The cgroup's directory is not there: not yet, or no longer."""


class NoController(OSError):
    """The cgroup is there, but its parent does not give it the controller that a file belongs to."""
