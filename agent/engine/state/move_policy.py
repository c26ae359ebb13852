"""Who may be moved for a mere gain, and when."""

from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.workload.model import CRITICAL_PRIORITY, Qos

_MINUTE = 60.0
_MOVE_ORDER = {Qos.BEST_EFFORT: 0, Qos.BURSTABLE: 1, Qos.GUARANTEED: 2}


def move_order(container: ContainerState) -> tuple[int, int]:
    return _MOVE_ORDER[container.spec.pod.qos], container.priority or 0


def left_out(state: State, container: ContainerState) -> bool:
    """Whether optional moves never touch this container."""
    if not container.movable or container.demand.reserved or container.history.is_absent:
        return True
    pod, leave = container.spec.pod, state.settings.rebalancer.leave_out
    info = pod.info
    # Without an API server, the label that the DaemonSet controller sets gives its pods away.
    daemon = (
        "pod-template-generation" in pod.labels if info.owner is None else info.owner.startswith("DaemonSet/")
    )
    return (
        (leave.critical and (container.priority or 0) >= CRITICAL_PRIORITY)
        or (leave.daemon_sets and daemon)
        or (leave.ownerless and info.owner == "")
        or (leave.local_storage and info.local_storage)
        or (leave.spent_budget and any(state.lasting.budgets.get(x, 1) <= 0 for x in info.budgets))
    )


def rested_at(state: State, container: ContainerState) -> float:
    moved_at = container.history.moved_at
    return 0.0 if moved_at is None else moved_at + state.settings.rebalancer.cool_down_seconds


def may_move(state: State, container: ContainerState) -> bool:
    return not left_out(state, container) and rested_at(state, container) <= state.now


def budget_allows_at(state: State, moves: int) -> float | None:
    """Return the earliest time at which the budget has this many moves; None if it never will."""
    recent, limit = state.lasting.recent_moves, state.settings.rebalancer.moves_per_minute
    while recent and recent[0] + _MINUTE <= state.now:
        recent.popleft()
    if moves > limit:
        return None
    excess = len(recent) + moves - limit
    return recent[excess - 1] + _MINUTE if excess > 0 and moves else state.now


def is_move(state: State, container: ContainerState) -> bool:
    """Whether the container is leaving CPUs of its own. Getting a first home, or a wider one, is no move."""
    old = container.committed
    return bool(old and not old.is_floating and old.footprint & ~container.footprint)
