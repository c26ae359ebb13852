"""What demotions cost, by arithmetic alone: disruption budgets, and sets of victims that would cost less."""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

from agent.engine.state.container import ContainerState
from agent.engine.state.state import State

_MOST_CANDIDATES = 12
_LARGEST_SET = 3


def _demoted(state: State) -> list[ContainerState]:
    return [x for x in state.containers.values() if x.history.demoted]


def over_budget(
    state: State, demoted: list[ContainerState], earlier: list[ContainerState] | None = None
) -> set[ContainerState]:
    """Return those of these demotions, taken in order, that a PodDisruptionBudget does not allow."""
    if not any(x.spec.pod.info.budgets for x in demoted):
        return set()
    spent: Counter[str] = Counter()
    disrupted: dict[str, bool] = {}
    for container in [*(_demoted(state) if earlier is None else earlier), *demoted]:
        pod = container.spec.pod
        if pod.uid not in disrupted:
            spent.update(pod.info.budgets)
            allowed = state.lasting.budgets
            disrupted[pod.uid] = any(spent[x] > allowed[x] for x in pod.info.budgets if x in allowed)
    return {container for container in demoted if disrupted[container.spec.pod.uid]}


class Harm(NamedTuple):
    """What preempting some containers costs. Lower is better."""

    budgets_broken: int
    top_priority: int
    victims: int


def cheaper_sets(
    state: State, sizes: dict[ContainerState, int], lacking: int, to_beat: Harm
) -> list[tuple[ContainerState, ...]]:
    """List sets of victims that hold `lacking` CPUs, the least harmful first."""
    earlier = [x for x in _demoted(state) if x.spec.pod.info.budgets]
    eligible = [x for x in sizes if to_beat.budgets_broken or (x.priority or 0) <= to_beat.top_priority]
    # The search that takes victims one at a time tends to miss the large ones.
    candidates = sorted(eligible, key=lambda x: (-sizes[x], x.priority or 0))[:_MOST_CANDIDATES]
    costs = {}
    for count in range(1, _LARGEST_SET + 1):
        for chosen in combinations(candidates, count):
            held = [sizes[x] for x in chosen]
            if sum(held) >= lacking > sum(held) - held[-1]:
                top = max(x.priority or 0 for x in chosen)
                if Harm(0, top, count) < to_beat:
                    costs[chosen] = Harm(len(over_budget(state, list(chosen), earlier)), top, count)
    return sorted((x for x in costs if costs[x] < to_beat), key=costs.__getitem__)
