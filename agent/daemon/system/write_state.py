"""How the writes to one kernel file are going."""

from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class WriteState:
    writing: bool = False
    written_at: float = 0.0
    """When the first attempt at the latest write began."""
    failures: int = 0
    """Failed attempts since the last success."""
    retry_at: float = 0.0
    warning: str = ""
    """Why the last attempt failed; empty if it did not."""
