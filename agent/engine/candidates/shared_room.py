"""Whether a shared container is left with a small part of its zone while other zones are idle."""

from agent.engine.candidates.home_level import home_level
from agent.engine.state.container import ContainerState
from agent.engine.state.demand import MILLI
from agent.engine.state.state import State
from agent.rules.model import Strength
from topology.cpuset import CpuSet

_SMALL_PART = 4
"""It is squeezed with no more than one part in so many."""
_IDLE_SHARE = 0.75
"""A zone is idle while so much of it is neither granted nor requested."""


def is_squeezed(state: State, container: ContainerState, span: CpuSet, taken: int = 0) -> bool:
    """Judge a container whose shared CPUs are those of `span`, once `taken` more of them are exclusive."""
    layout = state.layout
    has = max((span & state.capacity.pool & ~layout.reserved).bit_count() - taken, 0)
    if has * _SMALL_PART > layout.largest_zone or not _could_use_more(state, container, span, has):
        return False
    level = home_level(state, container)
    if level is None or len(level.domains) == 1:
        # Its rules name CPUs or devices, and no level.
        level, zone = layout.near, span
    else:
        zone = level.cover(span) & layout.ordinary
    for rule in container.rules.cpus:
        selected = layout.select(rule)
        zone &= selected if rule.strength is not Strength.PREFERRED or not span & ~selected else -1
    size = min((zone & ~layout.reserved).bit_count(), level.largest)
    if has * _SMALL_PART > size or not size:
        return False
    return any(_is_idle(state, x & layout.untainted & ~span, has) for x in level.domains)


def _could_use_more(state: State, container: ContainerState, span: CpuSet, has: int) -> bool:
    """Whether the limits of all that would share these CPUs add up to more than there is."""
    left = has * MILLI
    for other in {container: None, **state.by_span.get(span, {})}:
        limit = other.spec.resources.cpu_limit
        if other is container or not (other.demand.exclusive or (other.placement and other.placement.floats)):
            left -= limit
            if not limit or left < 0:
                return True
    return False


def _is_idle(state: State, cpus: CpuSet, has: int) -> bool:
    room = state.capacity.room(cpus) if cpus else 0
    return room >= _IDLE_SHARE * cpus.bit_count() * MILLI and room > 2 * has * MILLI
