"""An event loop, a clock and work queues on which time passes only when everything waits."""

import asyncio
import selectors

from cgroups.cgroup import Cgroup

EPOCH = 1_800_000_000.0


class _Skipper(selectors.SelectSelector):
    elapsed = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "everything waits for ever"
        self.elapsed += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._skipper = _Skipper()
        super().__init__(self._skipper)

    def time(self):
        return self._skipper.elapsed


def run_virtually(coroutine):
    """Run to the end. An exception in any callback fails the run."""
    loop, errors = VirtualLoop(), []

    def failed(_, details):
        errors.append(details.get("exception") or AssertionError(details["message"]))
        task.cancel()

    loop.set_exception_handler(failed)
    task = loop.create_task(coroutine)
    try:
        return loop.run_until_complete(task)
    finally:
        loop.close()
        if errors:
            raise errors[0]


class ProcessClock:
    """One process's timers. None fires once it has been killed."""

    def __init__(self):
        self.killed = False
        self._loop = asyncio.get_running_loop()

    def now(self):
        return EPOCH + self._loop.time()

    def call_later(self, delay, callback):
        if delay <= 0:
            return self._loop.call_soon(self._fire, callback)
        return self._loop.call_later(delay + 0.001, self._fire, callback)

    def _fire(self, callback):
        if not self.killed:
            callback()


class VirtualQueue:
    """Runs work in batches after a short while. `stall()` gives the seconds by which a piece falls behind."""

    def __init__(self, clock, random, stall, stalled):
        """`stalled` lists the cgroup of each piece that has fallen behind, until it is done."""
        self._clock = clock
        self._random = random
        self._stall = stall
        self._stalled = stalled
        self._batch = []

    def submit(self, work, done):
        if seconds := self._stall():
            done = self._list_as_stalled(work, done)
            before = self._random.choice((0, seconds))
            self._clock.call_later(before, lambda: self._run([(work, done)], seconds - before))
            return
        if not self._batch:
            self._clock.call_later(self._random.random() / 1000, self._run_batch)
        self._batch.append((work, done))

    def _list_as_stalled(self, work, done):
        cgroups = [each.parts for each in getattr(work, "args", ()) if isinstance(each, Cgroup)]
        self._stalled += cgroups

        def finish(result):
            for parts in cgroups:
                self._stalled.remove(parts)
            done(result)

        return finish

    def _run_batch(self):
        batch, self._batch = self._batch, []
        self._run(batch, self._random.choice((0, 1e-4)))

    def _run(self, batch, delay):
        results = [(done, _attempt(work)) for work, done in batch]
        self._clock.call_later(delay, lambda: [done(result) for done, result in results])


def _attempt(work):
    try:
        return work()
    except OSError as error:
        return error
