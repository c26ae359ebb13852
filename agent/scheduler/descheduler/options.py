"""What the operator decides about descheduling."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Descheduling:
    after: float = 300.0
    """The seconds for which a pod must have been stranded."""
    interval: float = 10.0
    """The least seconds between two evictions, in the whole cluster."""
    retries: int = 2
    """How often an owner's pod is evicted although the eviction before it did not help."""
    lease: str = "kube-system/nearfar-descheduler"
    dry_run: bool = False
