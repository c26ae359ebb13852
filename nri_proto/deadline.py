"""Keeps one call within the runtime's timeout, whether its handler computes or waits."""

import asyncio
import contextlib
import socket
import time

from nri_proto import wire
from nri_proto.dispatch import Dispatcher
from nri_proto.watchdog import Interrupter, Overrun, Watch

# Shares of the runtime's timeout. An interrupted handler still has time to give a fallback of its own.
INTERRUPT_AT = 0.5
ANSWER_AT = 0.75
# Synchronize goes on behind its empty answer, because a plugin without the node's state is of no use.
ABANDON_SYNCHRONIZE_AT = 1.4

NOT_EVENTS = frozenset({"Configure", "Synchronize", "Shutdown"})
_DEFAULT_TIMEOUT = 2.0


class WaitLimit:
    """Like asyncio.timeout, for one block after another. They share a timer, since few ever wait."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0
        self._task: asyncio.Task[object] | None = None
        self._due = 0.0
        self._expired = False

    def begin(self, task: asyncio.Task[object] | None, seconds: float) -> None:
        """Cancel the task after so many seconds, unless `end` comes first."""
        self._task, self._due = task, self._loop.time() + seconds
        if self._timer is None or self._due < self._timer_due:
            self._set_timer()

    def end(self) -> bool:
        """Tell whether the time ran out. That cancellation is taken back."""
        task, expired = self._task, self._expired
        self._task, self._expired = None, False
        if task and expired:
            task.uncancel()
        return expired

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _set_timer(self) -> None:
        self.close()
        self._timer, self._timer_due = self._loop.call_at(self._due, self._check), self._due

    def _check(self) -> None:
        self._timer = None
        if self._task is None:
            return
        if self._due > self._timer_due:
            self._set_timer()
        else:
            self._expired = True
            self._task.cancel()


class Deadline:
    """Runs one call, and answers in the handler's place before the runtime would drop the plugin."""

    def __init__(
        self,
        sock: socket.socket,
        call: wire.Call,
        received: float,
        answered: float | None,
        wait_limit: WaitLimit,
    ) -> None:
        self._sock = sock
        self._call = call
        self._wait_limit = wait_limit
        self._task = asyncio.current_task()
        timeout = call.timeout or _DEFAULT_TIMEOUT
        patient = call.method in NOT_EVENTS
        self._answer_due = received + timeout * ANSWER_AT
        self._limit = timeout * (ABANDON_SYNCHRONIZE_AT if patient else ANSWER_AT)
        self._interrupt = Interrupter(self._limit if patient else timeout * INTERRUPT_AT)
        self.answered = answered
        """When the empty answer was sent, if it was."""

    async def run(self, dispatcher: Dispatcher, method: str, payload: bytes) -> bytes:
        self._wait_limit.begin(self._task, self._limit)
        try:
            with Watch(self._check):
                return await dispatcher.call(method, payload, self._call.timeout)
        except (asyncio.CancelledError, SystemExit) as error:
            expired = self._wait_limit.end()
            if self._task is not None and self._task.cancelling():
                raise
            if expired:
                raise Overrun(f"still waiting after {self._limit:.2g} s") from error
            raise RuntimeError(f"the handler raised {error!r}") from error
        finally:
            self._wait_limit.end()

    def _check(self) -> None:
        """Runs in a signal handler, on top of whatever holds up the event loop."""
        if self.answered is None and (now := time.monotonic()) >= self._answer_due:
            with contextlib.suppress(OSError):
                self._sock.send(wire.encode_answer(self._call.stream))
                self.answered = now
        if self._task is not None and asyncio.current_task(self._task.get_loop()) is self._task:
            self._interrupt()
