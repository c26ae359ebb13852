"""Blocking work off the event loop, behind an interface that the simulation replaces."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from queue import SimpleQueue
from typing import Any, Protocol, TypeVar

T = TypeVar("T")

STALL_SECONDS = 0.02
MAX_THREADS = 32


class WorkQueue(Protocol):
    def submit(self, work: Callable[[], T], done: Callable[[T | Exception], None]) -> None:
        """Run `work` off the loop, then give `done` its result or its exception on the loop.

        Work begins in the order submitted, but later work overtakes any that stalls.
        """


@dataclass(frozen=True, slots=True)
class WorkQueues:
    """Kept apart so that slow work of one kind is never queued ahead of urgent work of another."""

    cpus: WorkQueue
    memory: WorkQueue
    readings: WorkQueue
    files: WorkQueue


QUEUE_NAMES = tuple(each.name for each in fields(WorkQueues))


@dataclass(slots=True)
class _Worker:
    wake: SimpleQueue[None] = field(default_factory=SimpleQueue)
    awake: bool = False
    busy_since: float = 0.0


class ThreadQueue:
    """One thread works through a whole batch and wakes the loop once. A second starts only if it stalls.

    The threads are daemons, unlike an executor's, so that a stalled write cannot hold up the agent's exit.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop, name: str) -> None:
        self._loop = loop
        self._name = name
        self._waiting: deque[tuple[Callable[[], Any], Callable[[Any], None]]] = deque()
        self._finished: deque[tuple[Callable[[Any], None], Any]] = deque()
        self._workers: list[_Worker] = []
        self._launching = False
        self._check: asyncio.TimerHandle | None = None

    def submit(self, work: Callable[[], T], done: Callable[[T | Exception], None]) -> None:
        self._waiting.append((work, done))
        if not self._launching:
            self._launching = True
            self._loop.call_soon(self._launch)

    def _launch(self) -> None:
        self._launching = False
        if self._waiting and not self._is_progressing() and (worker := self._idle_worker()):
            worker.awake = True
            worker.busy_since = time.monotonic()
            worker.wake.put(None)
        if self._waiting or self._is_progressing() or self._finished:
            self._check = self._check or self._loop.call_later(STALL_SECONDS, self._check_progress)
        elif self._check:
            # Waking up is most of the CPU time of an idle agent.
            self._check.cancel()
            self._check = None

    def _is_progressing(self) -> bool:
        recent = time.monotonic() - STALL_SECONDS
        return any(worker.awake and worker.busy_since > recent for worker in self._workers)

    def _idle_worker(self) -> _Worker | None:
        worker = next((worker for worker in self._workers if not worker.awake), None)
        if worker is None and len(self._workers) < MAX_THREADS:
            worker = _Worker()
            threading.Thread(target=self._work, args=(worker,), name=self._name, daemon=True).start()
            self._workers.append(worker)
        return worker

    def _check_progress(self) -> None:
        self._check = None
        self._deliver()

    def _worker_finished(self, worker: _Worker) -> None:
        worker.awake = False
        self._deliver()

    def _deliver(self) -> None:
        for _ in range(len(self._finished)):
            done, result = self._finished.popleft()
            try:
                done(result)
            except Exception as error:
                self._loop.call_exception_handler({"message": self._name, "exception": error})
        self._launch()

    def _work(self, worker: _Worker) -> None:
        while True:
            worker.wake.get()
            while self._run_next(worker):
                pass
            try:
                self._loop.call_soon_threadsafe(self._worker_finished, worker)
            except RuntimeError:
                return  # The loop has closed.

    def _run_next(self, worker: _Worker) -> bool:
        worker.busy_since = time.monotonic()
        try:
            work, done = self._waiting.popleft()
        except IndexError:
            return False
        try:
            self._finished.append((done, work()))
        except Exception as error:
            self._finished.append((done, error))
        return True


def thread_queues(loop: asyncio.AbstractEventLoop) -> WorkQueues:
    return WorkQueues(*(ThreadQueue(loop, name) for name in QUEUE_NAMES))


async def run_on(queue: WorkQueue, work: Callable[[], T]) -> T:
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def done(result: T | Exception) -> None:
        if future.done():
            return
        if isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)

    queue.submit(work, done)
    return await future
