"""Which nodes would take a pod, and why not the others."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from agent.engine.forecast.trial import TOO_COSTLY
from agent.scheduler.inquiry import TAKES, Inquiry, Verdict

STEPS = 7000
"""The most for one call. A trial that has begun is finished."""
MANY_NODES = 100
"""Above this many, the scheduler itself stops looking once it has some to choose from."""
_STEPS_WITH_A_NODE = 1500
_A_CHOICE = 32
_MOST_TO_EXPLAIN = 8
_MOST_TO_EXPLAIN_AMONG_MANY = 2
NOT_NEEDED = "not tried, since other nodes take the pod"
NOT_YET = "not tried yet; the pod is scheduled again if the node takes it"
_COSTLY = Verdict(TOO_COSTLY, is_doubt=True)
"""The nodes that are still untried would hardly tell more."""


class Filtered(NamedTuple):
    verdicts: dict[str, Verdict]
    """For every node, in the order of the request."""
    untried: list[str]

    @property
    def passed(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if not verdict.refusal]

    def with_doubts_passed(self) -> "Filtered":
        """Where no node is known to take the pod, those in doubt pass, as they would without the extender.

        A node without an agent would keep no rule, so it passes only if no node has one.
        """
        if TAKES in self.verdicts.values() or (self.untried and _COSTLY not in self.verdicts.values()):
            return self
        doubts = {name: x for name, x in self.verdicts.items() if x.is_doubt}
        passing = [name for name, x in doubts.items() if not x.is_final]
        if not passing and len(doubts) == len(self.verdicts):
            passing = list(doubts)
        return Filtered(self.verdicts | dict.fromkeys(passing, TAKES), [])


def filter_nodes(
    inquiry: Inquiry, names: Sequence[str], *, first: str = "", steps: float | None = None
) -> Filtered:
    """A pod with hard rules passes only where it is known to fit. `first` is tried before the others."""
    search = _Search(inquiry, names, STEPS if steps is None else steps)
    untried = search.try_unsettled(first)
    if untried and not inquiry.stake_anywhere.is_hard:
        untried = list(filter(inquiry.is_hard_on, untried))
    search.verdicts |= dict.fromkeys(untried, Verdict(NOT_NEEDED if search.passed else NOT_YET))
    if not search.passed or steps == inf:
        search.explain_refusals()
    return Filtered(search.verdicts, untried)


class _Search:
    """The verdicts of one request. They come from the nodes' outlines first, and then from trials."""

    def __init__(self, inquiry: Inquiry, names: Sequence[str], steps: float) -> None:
        self._inquiry = inquiry
        self._steps = steps
        self._has_many_nodes = len(names) > MANY_NODES and steps < inf
        self._began = inquiry.steps
        inquiry.allow(steps)
        glances = [inquiry.at_a_glance(name) for name in names]
        self._by_outline = dict(zip(names, glances, strict=True))
        """None for a node that only a trial can settle."""
        self.verdicts = {name: verdict or TAKES for name, verdict in self._by_outline.items()}
        self.passed = glances.count(TAKES)
        """How many nodes are known to take the pod."""

    def try_unsettled(self, first: str) -> list[str]:
        """Try the most promising nodes first. Return those for which no steps were left."""
        inquiry = self._inquiry
        unsettled = [name for name, verdict in self._by_outline.items() if verdict is None]
        self._limit_steps()
        if inquiry.has_steps:
            unsettled.sort(key=lambda name: (name == first, self._promise(name)), reverse=True)
        untried = []
        for name in unsettled:
            if (inquiry.has_steps or inquiry.has_tried(name)) and (verdict := inquiry.by_trial(name)):
                self.verdicts[name] = verdict
                self.passed += verdict is TAKES
                self._limit_steps()
            else:
                untried.append(name)
        return untried

    def explain_refusals(self) -> None:
        """A trial gives a fuller reason. The same nodes get one each time, so that the message stays."""
        terse = sorted(name for name, x in self._by_outline.items() if x and x.refusal and not x.is_final)
        most = _MOST_TO_EXPLAIN_AMONG_MANY if self._has_many_nodes else _MOST_TO_EXPLAIN
        for name in terse[: None if self._steps == inf else most]:
            self.verdicts[name] = self._inquiry.by_trial(name) or self.verdicts[name]
        # The trials may have shown that an empty node would refuse it too.
        if any(x.is_final and not x.is_doubt for x in self.verdicts.values()):
            finals = ((name, self._inquiry.at_a_glance(name)) for name in terse)
            self.verdicts |= {name: x for name, x in finals if x and x.is_final}

    def _promise(self, name: str) -> float:
        known = self._inquiry.outline_of(name)
        return known[0].promise(known[1]) if known else 0.0

    def _limit_steps(self) -> None:
        if self.passed and self._has_many_nodes:
            most = 0 if self.passed >= _A_CHOICE else min(_STEPS_WITH_A_NODE, self._steps)
            self._inquiry.allow(most - (self._inquiry.steps - self._began))
