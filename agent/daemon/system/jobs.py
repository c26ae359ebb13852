"""Blocking jobs that bring something up to date, such as a file. Each key has one job at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

from agent.daemon.system.clock import Clock, Timer
from agent.daemon.system.workers import WorkQueue

Key = TypeVar("Key")
Result = TypeVar("Result")

FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 5.0


def pause_after(failures: int) -> float:
    """Return the seconds to wait after this many failures in a row."""
    return min(FIRST_PAUSE_SECONDS * 2.0 ** min(failures - 1, 16), LONGEST_PAUSE_SECONDS)


class Job(NamedTuple, Generic[Result]):
    work: Callable[[], Result]
    """It runs on a worker thread. The job has failed if this raises."""
    done: Callable[[Result | Exception], None]


@dataclass(slots=True)
class _KeyState:
    running: bool = False
    requested_again: bool = False
    failures: int = 0
    retry: Timer | None = None


class Jobs(Generic[Key]):
    """Requests during a job lead to one more. A job that fails is repeated after a growing pause."""

    def __init__(self, queue: WorkQueue, clock: Clock, plan: Callable[[Key], Job[Any] | None]) -> None:
        """`plan` is called on the loop before each attempt. It returns None if there is nothing to do."""
        self._queue = queue
        self._clock = clock
        self._plan = plan
        self._states: dict[Key, _KeyState] = {}

    def request(self, key: Key) -> None:
        """Start a job now, or after the one that is running. This cuts a pause short."""
        state = self._states.setdefault(key, _KeyState())
        if state.running:
            state.requested_again = True
            return
        if state.retry:
            state.retry.cancel()
        state.running, state.requested_again, state.retry = True, False, None
        job = None
        try:
            job = self._plan(key)
        finally:
            if job is None:
                del self._states[key]
        if job:
            self._queue.submit(job.work, partial(self._finished, key, state, job))

    def is_busy(self, key: Key) -> bool:
        """Whether a job is running, or is about to. One that waits out a pause does not count."""
        state = self._states.get(key)
        return state is not None and (state.running or state.requested_again)

    def is_pausing(self, key: Key) -> bool:
        state = self._states.get(key)
        return state is not None and state.retry is not None

    def is_idle(self) -> bool:
        return not any(map(self.is_busy, self._states))

    def _finished(self, key: Key, state: _KeyState, job: Job[Result], result: Result | Exception) -> None:
        state.running = False
        if isinstance(result, Exception):
            state.failures += 1
            state.requested_again = False
            state.retry = self._clock.call_later(pause_after(state.failures), partial(self.request, key))
        elif state.requested_again:
            state.failures = 0
        else:
            del self._states[key]
        try:
            job.done(result)
        finally:
            if state.requested_again and not state.running:
                self.request(key)
