"""The containers that were refused, with the reasons."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from agent.engine.report import RuleReport
from agent.engine.state.commit import Committer
from agent.engine.state.container import ContainerState
from agent.engine.state.placement import Reason
from agent.rules.model import Strength
from agent.workload.model import Container

_MOST_REFUSALS = 4096


class Refusal(NamedTuple):
    container: Container
    why: Reason
    profile: str
    rules: tuple[RuleReport, ...]
    version: int = -1
    """The engine's, when it was refused. -1 if the next try may succeed in any case."""


class RefusalLog:
    def __init__(self, refusals: "RefusalLog | None" = None) -> None:
        self._by_name: dict[tuple[str, str], Refusal] = dict(refusals._by_name) if refusals else {}

    def __iter__(self) -> Iterator[Refusal]:
        return iter(self._by_name.values())

    def add(self, refusal: Refusal) -> None:
        self._by_name[refusal.container.pod.uid, refusal.container.name] = refusal
        if len(self._by_name) > _MOST_REFUSALS:
            del self._by_name[next(iter(self._by_name))]

    def forget(self, container: Container) -> None:
        self._by_name.pop((container.pod.uid, container.name), None)

    def forget_all(self, test: Callable[[Container], bool]) -> bool:
        gone = [x.container for x in self if test(x.container)]
        for container in gone:
            self.forget(container)
        return bool(gone)

    def still_standing(self, container: ContainerState, committer: Committer) -> Refusal | None:
        """The kubelet retries for ever, and the answer is the same until something makes room."""
        spec = container.spec
        before = self._by_name.get((spec.pod.uid, spec.name))
        # A third party's filter may answer differently at any time.
        if (
            before is None
            or container.profile.filters
            or replace(spec, id=before.container.id) != before.container
        ):
            return None
        needs_a_match = any(x.attracts and x.strength is not Strength.PREFERRED for x in container.peers)
        arrivals_help = needs_a_match or container.rules.spread
        return (
            before
            if before.version >= (committer.version if arrivals_help else committer.opened_at)
            else None
        )
