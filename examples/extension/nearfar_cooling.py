"""A filter and a scorer that read labels which the operator sets in the `zones` configuration."""

from agent.engine.profiles import ZoneView
from agent.workload.model import Container


def not_in_repair(container: Container, zone: ZoneView) -> str | None:
    return "its fan is being repaired" if zone.labels.get("fan") == "in-repair" else None


def coolest(container: Container, zone: ZoneView) -> float:
    """Send the largest containers to the zones with liquid cooling, and keep the rest off them."""
    runs_hot = container.resources.cpu_request >= 4000
    return 100 if runs_hot == (zone.labels.get("cooling") == "liquid") else 0
