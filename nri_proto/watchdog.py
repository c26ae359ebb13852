"""Deadlines for code that does not yield to the event loop.

While any `Watch` is open, SIGALRM ticks. Python runs signal handlers only on the main thread and between
bytecodes, so a watch does nothing on another thread, and cannot end a C call that ignores signals.
"""

import _signal  # type: ignore[import-not-found]
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

_TICK = 0.025


class Overrun(Exception):
    """Raised inside code that has used up its time."""


class Watch:
    """Calls `check` on each tick while the block runs. What it raises is raised in the interrupted code."""

    def __init__(self, check: Callable[[], None]) -> None:
        self._check = check

    def __enter__(self) -> None:
        if threading.current_thread() is threading.main_thread():
            _ticker.add(self._check)

    def __exit__(self, *_: object) -> None:
        _ticker.remove(self._check)


class Interrupter:
    """A check that raises Overrun once `seconds` have passed."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._due = time.monotonic() + seconds

    def __call__(self) -> None:
        if (now := time.monotonic()) >= self._due:
            # Whoever catches it gets time to clean up, but cannot swallow it for good.
            self._due = now + self._seconds / 2
            raise Overrun(f"still running after {self._seconds:.2g} s")


def interrupt_after(seconds: float) -> Watch:
    """Raise Overrun inside the block if it takes longer than this. The block must not await."""
    return Watch(Interrupter(seconds))


class _Ticker:
    def __init__(self) -> None:
        self._checks: list[Callable[[], None]] = []
        self._borrowed: tuple[Any, tuple[float, float]] | None = None
        self._busy = False

    def add(self, check: Callable[[], None]) -> None:
        if not self._checks:
            # The functions of `signal` try to make an enum of a handler, which costs more than a short reply.
            handler = _signal.getsignal(signal.SIGALRM)
            if handler != self._tick:
                signal.signal(signal.SIGALRM, self._tick)
            timer = signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
            # The default action is never put back: a last tick under way would end the process.
            self._borrowed = (handler, timer) if timer[0] and callable(handler) else None
        self._checks.append(check)

    def remove(self, check: Callable[[], None]) -> None:
        if check not in self._checks:
            return
        self._checks.remove(check)
        if not self._checks:
            signal.setitimer(signal.ITIMER_REAL, 0)
            if self._borrowed:
                handler, timer = self._borrowed
                signal.signal(signal.SIGALRM, handler)
                signal.setitimer(signal.ITIMER_REAL, *timer)

    def _tick(self, _: int, frame: FrameType | None) -> None:
        if self._busy or (frame is not None and _may_hold_a_watch(frame)):
            return
        self._busy = True
        try:
            for check in self._checks:
                check()
        finally:
            self._busy = False


def _may_hold_a_watch(frame: FrameType) -> bool:
    """An exception here, or in a context manager that wraps a watch, could leave it open for ever."""
    return frame.f_globals is globals() or frame.f_code.co_name in ("__enter__", "__exit__")


_ticker = _Ticker()
