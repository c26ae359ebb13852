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
"""Once this many nodes pass, the scheduler has enough to choose from, and fewer steps are spent."""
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
    search = _Search(inquiry, names, bounded=bounded)
    untried = [name for name in search.try_unsettled(first) if inquiry.is_hard_on(name)]
    search.verdicts |= dict.fromkeys(untried, Verdict(NOT_NEEDED if search.passed else NOT_YET))
    if not (search.passed and bounded):
        search.explain_refusals()
    return Filtered(search.verdicts, untried)


class _Search:
    """The verdicts of one request. They come from the nodes' outlines first, and then from trials."""

    def __init__(self, inquiry: Inquiry, names: Sequence[str], *, bounded: bool) -> None:
        self._inquiry = inquiry
        self._bounded = bounded
        self._began = inquiry.steps
        glances = [inquiry.at_a_glance(name) for name in names]
        self._by_outline = dict(zip(names, glances, strict=True))
        """None for a node that only a trial can settle."""
        self.verdicts = {name: verdict or TAKES for name, verdict in self._by_outline.items()}
        self.passed = glances.count(TAKES)
        """How many nodes are known to take the pod."""

    def try_unsettled(self, first: str) -> list[str]:
        """Try the most promising nodes first. Return those for which no steps were left."""
        unsettled = [name for name, verdict in self._by_outline.items() if verdict is None]
        unsettled.sort(key=lambda name: inf if name == first else promise(self._inquiry, name))
        while unsettled and self._has_steps():
            name = unsettled.pop()
            self.verdicts[name] = self._inquiry.by_trial(name)
            if not self.verdicts[name].refusal:
                self.passed += 1
        return unsettled

    def explain_refusals(self) -> None:
        """Try the nodes that their outline refused, since a trial gives a fuller reason."""
        terse = [name for name, x in self._by_outline.items() if x and x.refusal and not x.is_final]
        for name in terse[: _MOST_TO_EXPLAIN if self._bounded else None]:
            if self._has_steps():
                self.verdicts[name] = self._inquiry.by_trial(name)

    def _has_steps(self) -> bool:
        most = _STEPS_WITH_A_CHOICE if self.passed >= _A_CHOICE else STEPS
        return not self._bounded or self._inquiry.steps - self._began < most
