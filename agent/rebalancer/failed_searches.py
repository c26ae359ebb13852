"""Searches that found nothing, so that an event elsewhere on the node does not have them made again."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from agent.demand.cpus import MILLI
from agent.engine.candidates.home_level import home_level
from agent.engine.nearness.memory import memory_distance
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State

_MOST_REMEMBERED = 2048


class Situation(NamedTuple):
    """What a search for better places depends on."""

    parties: int
    """A hash of the movers, of where each one is, and of when those tied to them last changed."""
    room: tuple[int, ...]
    """In each zone that a mover could have, up to as much as they could all use."""


def situation_of(state: State, movers: Sequence[ContainerState], kind: Hashable) -> Situation | None:
    """Return None where more than the room in whole zones may decide."""
    layout = state.layout
    if (
        layout.taints
        or layout.isolated
        or layout.machine.efficiency
        or any(x.has_hard_rules or x.rules.cpus for x in movers)
    ):
        return None
    if any(
        x.placement and memory_distance(state, x.footprint, x.history.pages or x.placement.memory)
        for x in movers
    ):
        return None
    parties = [(x.spec.id, x.spec.resources, x.spec.devices, x.priority, x.footprint) for x in movers]
    others = [x.ties_changed_at for x in movers]
    levels = {state.layout.cells: None, state.layout.near: None}
    levels.update((level, None) for x in movers if (level := home_level(state, x)))
    pools = state.pools
    need = sum(max(x.demand.total, x.spec.resources.cpu_limit) for x in movers)
    room = (
        # Reserved CPUs are room too, but an exclusive container cannot have them.
        min(state.capacity.room(pools.shared.span_in(zone)), need + MILLI * pools.reserved.count_in(zone))
        for level in levels
        for zone in level.domains
    )
    # A shared container does not go where it would be squeezed, however little it requests.
    shared = (min(pools.count_in(zone), level.largest // 2) for level in levels for zone in level.domains)
    return Situation(hash((kind, *parties, *others)), (*room, *shared))


class FailedSearches:
    def __init__(self) -> None:
        self._room: dict[int, tuple[int, ...]] = {}

    def add(self, situation: Situation | None) -> None:
        if situation:
            self._room[situation.parties] = situation.room
            if len(self._room) > _MOST_REMEMBERED:
                del self._room[next(iter(self._room))]

    def covers(self, situation: Situation | None) -> bool:
        """Whether the same search has failed with at least as much room everywhere."""
        if situation is None or (before := self._room.get(situation.parties)) is None:
            return False
        return all(now <= then for now, then in zip(situation.room, before, strict=False))
