"""What scoring asks of a zone, whichever container it is for. It is kept until the zone changes."""

from typing import NamedTuple

from agent.engine.state.placement import Placement
from topology.cpuset import CpuSet, NodeSet

_MOST_ZONES = 128


class ZoneFacts(NamedTuple):
    requested: int
    """The thousandths of a CPU that are granted or homed there."""
    containers: int
    """Those with exclusive CPUs or a home there."""
    nodes: NodeSet
    """Its nearest memory nodes of the default kind."""
    has_own_memory: bool
    """Each of those nodes has some of its CPUs."""
    memory_size: int
    """0 if it is not known."""
    memory_charged: int
    memory_free: int


class KnownZones:
    def __init__(self) -> None:
        self.facts: dict[CpuSet, ZoneFacts] = {}
        self._figures: object = None

    def under(self, figures: object) -> dict[CpuSet, ZoneFacts]:
        """Return the facts, for the caller to add to. New `figures` of free memory end them all."""
        if figures is not self._figures or len(self.facts) > _MOST_ZONES:
            self.facts, self._figures = {}, figures
        return self.facts

    def forget_around(self, placement: Placement) -> None:
        """Call when a placement comes or goes. Most touch one zone, and a floating one touches none."""
        if self.facts and placement.home is not None:
            cpus, nodes = placement.held | placement.span, 0
            for charge in placement.memory:
                nodes |= 1 << charge.node
            for zone in [zone for zone, facts in self.facts.items() if zone & cpus or facts.nodes & nodes]:
                del self.facts[zone]
