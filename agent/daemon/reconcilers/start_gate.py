"""Holds a container's start until every reconciler is ready for it, or a deadline has passed."""

from collections.abc import Callable
from dataclasses import dataclass

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.system.clock import Clock, Timer
from agent.status.metrics import Metrics

log = structlog.get_logger()


@dataclass(slots=True)
class _Waiter:
    container: TrackedContainer
    proceed: Callable[[], None]
    deadline: Timer


class StartGate:
    def __init__(self, clock: Clock, metrics: Metrics, waits_for: Callable[[TrackedContainer], str]) -> None:
        """`waits_for` says what a container is still waiting for, or returns an empty text."""
        self._clock = clock
        self._metrics = metrics
        self._waits_for = waits_for
        self._waiters: dict[object, _Waiter] = {}

    def is_holding(self) -> bool:
        return bool(self._waiters)

    def admit(self, container: TrackedContainer, seconds: float, proceed: Callable[[], None]) -> None:
        if not self._waits_for(container):
            proceed()
            return
        ticket = object()
        deadline = self._clock.call_later(seconds, lambda: self._give_up(ticket, seconds))
        self._waiters[ticket] = _Waiter(container, proceed, deadline)

    def check(self) -> None:
        for ticket, waiter in list(self._waiters.items()):
            if not self._waits_for(waiter.container):
                del self._waiters[ticket]
                waiter.deadline.cancel()
                waiter.proceed()

    def _give_up(self, ticket: object, seconds: float) -> None:
        waiter = self._waiters.pop(ticket)
        waiter.proceed()
        if waits_for := self._waits_for(waiter.container):
            warning = f"started after waiting {seconds * 1000:.0f} ms for {waits_for}"
            waiter.container.warnings_by_topic["start"] = warning
            self._metrics.count_late_start()
            log.warning(warning, container=waiter.container.spec.path)
