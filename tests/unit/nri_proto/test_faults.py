"""No fault in a handler fails a start or loses the connection.

The deadlines' clock stands still unless a handler moves it, so a busy machine cannot make one pass.
"""

import asyncio
import select
import signal
import sys
import threading
import time

import pytest

from nri_proto import connection, deadline, watchdog
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Creation, Pinning, Refusal
from nri_proto.watchdog import Overrun, interrupt_after
from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import PATIENCE
from tests.unit.nri_proto.support import Recorder, connected

POD = make_pod("shop")
PINNED = Creation(Pinning("3"))


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    clock = Clock()
    for module in (connection, deadline, watchdog):
        monkeypatch.setattr(module, "time", clock)
    return clock


def use_up(share):
    """Of the runtime's timeout."""
    watchdog.time.now += share * PATIENCE


def tick():
    signal.raise_signal(signal.SIGALRM)


class Faulty(Recorder):
    """Runs `trouble` while creating a container named "bad"."""

    def __init__(self, trouble):
        super().__init__()
        self.trouble = trouble

    async def create_container(self, pod, container):
        return await self.trouble() if container.name == "bad" else PINNED


def raising(error):
    async def trouble():
        raise error

    return trouble


def returning(value):
    async def trouble():
        return value

    return trouble


async def spin():
    use_up(deadline.INTERRUPT_AT)
    while True:
        pass


async def block():
    use_up(deadline.INTERRUPT_AT)
    time.sleep(PATIENCE * 2)  # noqa: ASYNC251


async def wait():
    await asyncio.Event().wait()


def has_answer(runtime):
    """Whether bytes wait at the runtime's end, which cannot read them while a handler holds the loop."""
    return bool(select.select([runtime.links[0].fileno()], [], [], 0)[0])


async def survive(plugin):
    """Start a bad container and then a good one. Returns the one fault."""
    async with connected(plugin) as runtime:
        bad = await runtime.launch(POD, make_container(POD, "bad"))
        good = await runtime.launch(POD, make_container(POD, "good"))
        assert (runtime.cpuset(bad), runtime.cpuset(good)) == (("", ""), ("3", ""))
        assert len(runtime.links) == 1
    [(method, error)] = plugin.faults
    assert method == "CreateContainer"
    return error


@pytest.mark.parametrize(
    ("trouble", "shown"),
    [
        pytest.param(raising(KeyError("cpu")), "KeyError('cpu')", id="exception"),
        pytest.param(raising(TimeoutError("mine")), "TimeoutError('mine')", id="a timeout of its own"),
        pytest.param(raising(BrokenPipeError("log")), "BrokenPipeError('log')", id="an OSError"),
        pytest.param(raising(SystemExit(3)), "raised SystemExit(3)", id="sys.exit"),
        pytest.param(raising(asyncio.CancelledError()), "raised CancelledError()", id="stray cancellation"),
        pytest.param(returning("0-3"), "AttributeError", id="wrong type"),
        pytest.param(returning(Creation(Pinning("1," * 3_000_000))), "over ttrpc's limit", id="huge answer"),
    ],
)
async def test_a_bug_gives_an_empty_answer(trouble, shown):
    assert shown in repr(await survive(Faulty(trouble)))


@pytest.mark.parametrize("trouble", [spin, block])
async def test_a_handler_that_never_yields_is_interrupted(trouble):
    assert repr(await survive(Faulty(trouble))) == "Overrun('still running after 30 s')"


async def test_a_handler_that_waits_for_ever_is_given_up(monkeypatch):
    # This limit runs on the event loop's clock, but only while a handler is suspended.
    monkeypatch.setattr(deadline, "ANSWER_AT", 0.01 / PATIENCE)
    assert repr(await survive(Faulty(wait))) == "Overrun('still waiting after 0.01 s')"


async def test_an_interrupted_handler_may_answer_with_its_own_fallback():
    async def trouble():
        try:
            await spin()
        except Overrun:
            return Creation(Pinning("0-7"))

    async with connected(plugin := Faulty(trouble)) as runtime:
        assert runtime.cpuset(await runtime.launch(POD, make_container(POD, "bad"))) == ("0-7", "")
    assert plugin.faults == []


async def test_a_handler_that_outlasts_the_deadline_is_answered_for_exactly_once(monkeypatch):
    async def trouble():
        use_up(deadline.ANSWER_AT)
        tick()
        tick()
        return PINNED

    monkeypatch.setattr(deadline, "INTERRUPT_AT", 1)
    async with connected(plugin := Faulty(trouble)) as runtime:
        assert runtime.cpuset(await runtime.launch(POD, make_container(POD, "bad"))) == ("", "")
        assert runtime.cpuset(await runtime.launch(POD, make_container(POD, "good"))) == ("3", "")
    assert [str(error) for _, error in plugin.faults] == [
        "finished too late, so the runtime got an empty answer"
    ]


async def test_a_slow_synchronize_is_answered_for_and_left_to_finish():
    class Slow(Recorder):
        go_on = asyncio.Event()
        finished = False

        async def synchronize(self, pods, containers):
            use_up(deadline.ANSWER_AT)
            await self.go_on.wait()
            self.finished = True

        async def run_pod(self, pod):
            self.finished_first = self.finished

    async with connected(plugin := Slow()) as runtime:
        assert not plugin.finished
        plugin.go_on.set()
        await runtime.run_pod(POD)
    assert plugin.finished_first
    assert plugin.faults[0][0] == "Synchronize"


async def test_only_a_creation_can_be_refused():
    class Rude(Recorder):
        async def start_container(self, pod, container):
            raise Refusal("too late")

    async with connected(plugin := Rude(), named_methods=False) as runtime:
        container = await runtime.launch(POD, make_container(POD))
    assert container.state == api.CONTAINER_RUNNING
    assert [(method, str(error)) for method, error in plugin.faults] == [("StartContainer", "too late")]


async def test_an_unreadable_payload_fails_nothing():
    async with connected(plugin := Faulty(None)) as runtime:
        assert await runtime.links[0].call("CreateContainer", b"\xff\xff") == b""
    assert [type(error).__name__ for _, error in plugin.faults] == ["DecodeError"]


async def test_broken_hooks_lose_nothing():
    class Broken(Faulty):
        def connected(self, *_):
            raise ValueError("hook")

        replied = disconnected = faulted = connected

    async with connected(Broken(None)) as runtime:
        for _ in range(2):
            assert runtime.cpuset(await runtime.launch(POD, make_container(POD))) == ("3", "")
        assert len(runtime.links) == 1


async def test_replied_runs_once_the_answer_is_on_the_socket():
    seen = []

    async def slow():
        use_up(0.25)

    class Watching(Faulty):
        def replied(self, method, seconds):
            if method == "CreateContainer":
                seen.append((has_answer(runtime), seconds))

    async with connected(Watching(slow)) as runtime:
        await runtime.launch(POD, make_container(POD, "bad"))
    assert seen == [(True, 0.25 * PATIENCE)]


def test_interrupt_after_ends_a_loop_that_swallows_the_first_interruption(clock):
    cleaned_up = False
    with pytest.raises(Overrun, match="after 2 s"), interrupt_after(2):
        try:
            clock.now += 2
            tick()
        except Overrun:
            tick()
            cleaned_up = True
            clock.now += 1
            tick()
    assert cleaned_up


def test_a_context_manager_around_a_watch_is_not_cut_short_before_it_closes_the_watch(clock):
    watch = interrupt_after(2)
    closed = []

    class Wrapper:
        def __enter__(self):
            watch.__enter__()

        def __exit__(self, *_):
            clock.now += 2
            signal.raise_signal(signal.SIGALRM)
            watch.__exit__()
            closed.append(True)

    try:
        with Wrapper():
            pass
    finally:
        watch.__exit__()
    assert closed


def test_a_watch_gives_back_the_alarm_that_it_borrowed():
    handler = signal.signal(signal.SIGALRM, mine := lambda *_: sys.exit("too early"))
    timer = signal.setitimer(signal.ITIMER_REAL, 1000)
    try:
        with interrupt_after(PATIENCE), interrupt_after(PATIENCE):
            assert signal.getsignal(signal.SIGALRM) is not mine
        assert signal.getsignal(signal.SIGALRM) is mine
        assert signal.getitimer(signal.ITIMER_REAL)[0] > 500
    finally:
        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, *timer)


def test_a_watch_on_another_thread_does_nothing():
    done = []

    def work():
        with interrupt_after(0):
            done.append(True)

    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert done == [True]
