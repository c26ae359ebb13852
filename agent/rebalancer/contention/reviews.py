"""Whether a move helped, judged by measurements taken wholly after it, and what is not to be tried again."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from statistics import fmean

from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from topology.cpuset import CpuSet

_LONGEST_PAUSE_SECONDS = 86_400.0


class Verdict(Enum):
    HELPED = auto()
    USELESS = auto()
    HARMFUL = auto()


@dataclass(frozen=True, slots=True)
class Review:
    """A move that has yet to be judged. Containers are known by id."""

    mover: str
    origin: CpuSet
    destination: CpuSet
    count: int
    """How many observations there had been."""
    waiters: tuple[str, ...]
    """Those that it was to help."""
    before: dict[str, float]
    """The waits of all who have a say: the waiters, the mover, and those it joined that may have it moved."""
    harmful: bool = False
    """It is to be undone, once the cool-down and the budget allow."""


@dataclass(frozen=True, slots=True)
class _Record:
    """What is remembered of one container."""

    failures: int = 0
    paused_until: float = 0.0
    """Until then it is not moved, and nobody is moved for it."""
    closed_until: dict[CpuSet, float] = field(default_factory=dict)
    """Homes that it has left, or that did no good."""


def mean_wait(state: State, key: str) -> float | None:
    """Return None unless it has a full set of samples from its present place."""
    container, waits = state.containers.get(key), state.lasting.measurements.waits.get(key)
    if not (container and waits) or waits.footprint != container.footprint:
        return None
    enough = len(waits.samples) >= state.settings.rebalancer.strategies.contention.samples
    return fmean(waits.samples) if enough else None


def verdict_on(state: State, review: Review) -> Verdict | None:
    settings = state.settings.rebalancer.strategies.contention
    too_soon = state.lasting.measurements.count <= review.count + settings.samples
    if too_soon or mean_wait(state, review.mover) is None:
        return None
    after = {key: wait for key in review.before if (wait := mean_wait(state, key)) is not None}
    threshold = settings.wait_percent / 100
    # Many short waits are noise, and must not add up to a harm.
    rise = sum(max(wait, threshold) - max(review.before[key], threshold) for key, wait in after.items())
    if rise > threshold:
        return Verdict.HARMFUL
    share = 1 - settings.relief_percent / 100
    relieved = [after[key] <= share * review.before[key] for key in review.waiters if key in after]
    # If the waiters have all left, nothing speaks against the move.
    return Verdict.HELPED if any(relieved) or not relieved else Verdict.USELESS


@dataclass(slots=True)
class Reviews:
    pending: dict[str, Review] = field(default_factory=dict)
    """By mover."""
    _records: dict[str, _Record] = field(default_factory=dict)

    def catch_up(self, state: State) -> None:
        """Forget the containers that have gone, and the moves that something else has overtaken."""
        containers = state.containers
        self._records = {key: x for key, x in self._records.items() if key in containers}
        self.pending = {
            key: x
            for key, x in self.pending.items()
            if key in containers and containers[key].footprint == x.destination
        }

    def begin(self, state: State, review: Review) -> None:
        self.pending[review.mover] = review
        retry = state.settings.rebalancer.strategies.contention.retry_seconds
        self._close(review.mover, review.origin, state.now + retry)

    def conclude(self, state: State, review: Review, verdict: Verdict) -> None:
        del self.pending[review.mover]
        retry = state.settings.rebalancer.strategies.contention.retry_seconds
        for key in dict.fromkeys((review.mover, *review.waiters)):
            record = self._records.get(key, _Record())
            if verdict is Verdict.HELPED:
                self._records[key] = replace(record, failures=0)
            elif record.paused_until <= state.now:
                # The moves of one round count as one failure.
                pause = min(retry * 2 ** min(record.failures, 20), _LONGEST_PAUSE_SECONDS)
                self._records[key] = _Record(record.failures + 1, state.now + pause, record.closed_until)
        if verdict is not Verdict.HELPED:
            self._close(review.mover, review.destination, state.now + _LONGEST_PAUSE_SECONDS)
        if verdict is Verdict.HARMFUL:
            self.pending[review.mover] = replace(review, harmful=True)

    def note_undo_tried(self, state: State, review: Review) -> None:
        """If the old home has no room, the undo is tried for as long as the mover's pause lasts."""
        if self._records[review.mover].paused_until <= state.now:
            del self.pending[review.mover]

    def _close(self, key: str, cpus: CpuSet, until: float) -> None:
        record = self._records.get(key, _Record())
        until = max(until, record.closed_until.get(cpus, 0.0))
        self._records[key] = replace(record, closed_until=record.closed_until | {cpus: until})

    def is_paused(self, state: State, container: ContainerState) -> bool:
        record = self._records.get(container.spec.id)
        return container.spec.id in self.pending or bool(record and record.paused_until > state.now)

    def closed_to(self, state: State, container: ContainerState) -> CpuSet:
        record, cpus = self._records.get(container.spec.id), 0
        if record is None:
            return 0
        for home, until in record.closed_until.items():
            cpus |= home if until > state.now else 0
        return cpus

    def under_review(self, state: State) -> CpuSet:
        """Return the CPUs whose samples still tell of the time before a move."""
        settings, cpus = state.settings.rebalancer.strategies.contention, 0
        for review in self.pending.values():
            if state.lasting.measurements.count <= review.count + settings.samples:
                cpus |= review.origin | review.destination
        return cpus

    def copy(self) -> "Reviews":
        return Reviews(dict(self.pending), dict(self._records))
