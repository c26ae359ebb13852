"""One write to a cpuset file: the bookkeeping around it, and retries."""

from collections.abc import Callable
from functools import partial

import structlog

from agent.daemon.containers.container import Holding, Resident
from agent.daemon.system.clock import Clock
from agent.daemon.system.workers import Lane
from agent.status.metrics import Metrics
from cgroups.errors import Absent, NoController

FIRST_RETRY_SECONDS = 0.05
LAST_RETRY_SECONDS = 5.0

log = structlog.get_logger()


class Writes:
    """The writes to the files of one name. A container has at most one under way."""

    def __init__(
        self,
        name: str,
        lane: Lane,
        clock: Clock,
        metrics: Metrics,
        missing: Callable[[Resident, OSError], None],
    ) -> None:
        self._name = name
        self._lane = lane
        self._clock = clock
        self._metrics = metrics
        self._missing = missing

    def send(
        self,
        resident: Resident,
        holding: Holding,
        value: int,
        work: Callable[[], int],
        then: Callable[[Resident], None],
        now: float,
    ) -> None:
        """`work` returns what the file holds afterwards. `then` is called whether it succeeds or not."""
        holding.doubt(value)
        holding.writing = True
        if not holding.failures:
            holding.written_at = now
        self._lane.submit(work, partial(self._done, resident, holding, holding.epoch, resident.started, then))

    def _done(
        self,
        resident: Resident,
        holding: Holding,
        epoch: int,
        had_started: bool,
        then: Callable[[Resident], None],
        result: int | Exception,
    ) -> None:
        holding.writing = False
        if isinstance(result, int):
            self._succeeded(resident, holding, result if holding.epoch == epoch else None)
        elif resident.gone:
            pass
        elif not isinstance(result, Absent | NoController):
            self._failed(resident, holding, result)
        elif had_started:
            self._missing(resident, result)
        else:
            resident.dormant = not resident.started
        then(resident)

    def _succeeded(self, resident: Resident, holding: Holding, value: int | None) -> None:
        if value is not None:
            holding.learn(value)
        if holding.failures:
            holding.failures = 0
            resident.troubles.pop(self._name, None)
            log.info("cgroup write succeeded on retry", container=resident.container.path, file=self._name)

    def _failed(self, resident: Resident, holding: Holding, error: Exception) -> None:
        cause = describe_error(error)
        if not holding.failures:
            log.warning(
                "cgroup write failed", container=resident.container.path, file=self._name, cause=cause
            )
        self._metrics.count_write_failures()
        resident.troubles[self._name] = f"{self._name} could not be written ({cause}); trying again"
        delay = min(FIRST_RETRY_SECONDS * 2 ** min(holding.failures, 16), LAST_RETRY_SECONDS)
        holding.failures += 1
        holding.retry_at = self._clock.now() + delay


def describe_error(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or repr(error)
