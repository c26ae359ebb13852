"""Which nodes would take a pod, and why not the others."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from agent.scheduler.inquiry import TAKES, Inquiry, Verdict
from agent.scheduler.prioritize import promise

STEPS = 7000
"""The most that the trials of one request may take. A trial that has begun is finished."""
_STEPS_WITH_A_CHOICE = 2000
_A_CHOICE = 32
_MOST_TO_EXPLAIN = 8
NOT_NEEDED = "not tried, since other nodes take the pod"
NOT_YET = "not tried yet; the pod is scheduled again if the node takes it"


class Filtered(NamedTuple):
    verdicts: dict[str, Verdict]
    """For every node, in the order of the request."""
    untried: list[str]

    @property
    def passed(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if not verdict.refusal]


def filter_nodes(
    inquiry: Inquiry, names: Sequence[str], *, first: str = "", bounded: bool = True
) -> Filtered:
    """A pod with hard rules passes only where it is known to fit. `first` is tried before the others."""
    inquiry.meet(names)
    began, glances = inquiry.steps, [inquiry.at_a_glance(name) for name in names]
    verdicts = {name: verdict or TAKES for name, verdict in zip(names, glances, strict=True)}
    unsettled = [name for name, verdict in zip(names, glances, strict=True) if verdict is None]
    unsettled.sort(key=lambda name: inf if name == first else promise(inquiry, name))
    passed = glances.count(TAKES)

    def has_steps() -> bool:
        return not bounded or inquiry.steps - began < (_STEPS_WITH_A_CHOICE if passed >= _A_CHOICE else STEPS)

    while unsettled and has_steps():
        name = unsettled.pop()
        verdicts[name] = inquiry.by_trial(name)
        passed += not verdicts[name].refusal
    untried = [name for name in unsettled if inquiry.is_hard_on(name)]
    verdicts |= dict.fromkeys(untried, Verdict(NOT_NEEDED if passed else NOT_YET))
    if not (passed and bounded):
        # Somebody will read these reasons, and a trial's say more than an outline's.
        terse = [name for name, x in zip(names, glances, strict=True) if x and x.refusal and not x.is_final]
        for name in terse[: _MOST_TO_EXPLAIN if bounded else None]:
            verdicts[name] = inquiry.by_trial(name) if has_steps() else verdicts[name]
    return Filtered(verdicts, untried)
