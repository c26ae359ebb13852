import asyncio
import contextlib
import errno
import socket

import pytest
from structlog.testing import capture_logs

from tests.support.sysfs import CPU, Tree
from topology import watch
from topology.cpuset import format_list
from topology.errors import TopologyError
from topology.watch import MachineWatcher

SPEC = "sockets=2,cores=2"


class Kernel:
    """Hands out sockets on which a test sends subsystems' names, or "overflow"."""

    def __init__(self):
        self.opened = asyncio.Queue()
        self.loop = asyncio.get_running_loop()

    def open(self):
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.loop.call_soon_threadsafe(self.opened.put_nowait, ours)
        return KernelSocket(theirs)


class KernelSocket:
    def __init__(self, sock):
        self.sock, self.fileno, self.close = sock, sock.fileno, sock.close

    def read(self):
        subsystem = self.sock.recv(64).decode()
        if subsystem == "overflow":
            raise OSError(errno.ENOBUFS, "No buffer space available")
        return subsystem


def unavailable():
    raise PermissionError(errno.EPERM, "Operation not permitted")


@pytest.fixture(autouse=True)
def scans_on_the_loop(monkeypatch):
    """In a thread, a scan could read a tree that the test has only half written."""

    async def in_place(function, *arguments):
        return function(*arguments)

    monkeypatch.setattr(asyncio, "to_thread", in_place)


@pytest.fixture
def tree(tmp_path):
    return Tree(tmp_path, SPEC)


@pytest.fixture
def scans(monkeypatch):
    """Each scan's outcome, as it ends."""
    outcomes = []
    read_machine = watch.read_machine

    def recording(*arguments):
        try:
            outcomes.append(read_machine(*arguments))
        except TopologyError as error:
            outcomes.append(error)
            raise
        return outcomes[-1]

    monkeypatch.setattr(watch, "read_machine", recording)
    return outcomes


@contextlib.asynccontextmanager
async def watching(tree, on_change=None, interval=3600, devices=unavailable, links=unavailable):
    changes = asyncio.Queue()
    watcher = MachineWatcher(
        tree.root, on_change or changes.put_nowait, interval, devices=devices, links=links
    )
    await watcher.start()
    task = asyncio.create_task(watcher.run())
    try:
        async with asyncio.timeout(60):
            yield changes
    finally:
        task.cancel()
        await asyncio.wait([task])
    assert task.cancelled()


async def until(condition):
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(0.005)


def isolate(tree, cpus):
    """A change that only a scan can find."""
    tree.write(f"{CPU}/isolated", cpus)


async def test_a_cpu_event_does_not_wait_for_slower_ones_to_settle(tree, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", 3600)
    kernel = Kernel()
    async with watching(tree, devices=kernel.open) as changes:
        with await kernel.opened.get() as events:
            isolate(tree, "1")
            for subsystem in (b"memory", b"cpu", b"pci"):
                events.send(subsystem)
            assert format_list((await changes.get()).isolated) == "1"


async def test_a_burst_is_one_scan(tree, scans, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", 3600)
    kernel = Kernel()
    async with watching(tree, devices=kernel.open) as changes:
        with await kernel.opened.get() as events:
            isolate(tree, "1")
            for subsystem in [b"memory"] * 100 + [b"cpu"]:
                events.send(subsystem)
            await changes.get()
    assert len(scans) == 2


async def test_an_overflow_brings_a_rescan_and_a_new_socket(tree):
    kernel = Kernel()
    async with watching(tree, devices=kernel.open) as changes:
        with await kernel.opened.get() as first:
            isolate(tree, "1")
            first.send(b"overflow")
            assert format_list((await changes.get()).isolated) == "1"
            assert first.recv(1) == b""
        with await kernel.opened.get() as second:
            isolate(tree, "2")
            second.send(b"cpu")
            assert format_list((await changes.get()).isolated) == "2"


async def test_without_events_the_timer_finds_changes_and_only_changes(tree, scans):
    with capture_logs() as logs:
        async with watching(tree, interval=0.01) as changes:
            await until(lambda: len(scans) > 3)
            assert changes.empty()
            isolate(tree, "3")
            assert format_list((await changes.get()).isolated) == "3"
    assert [entry["event"] for entry in logs] == ["no udev events; relying on the timer"]


async def test_a_lost_cpu_is_noticed_without_events_or_the_timer(tree, monkeypatch):
    monkeypatch.setattr(watch, "_GLANCE_SECONDS", 0.01)
    async with watching(tree) as changes:
        tree.become(f"{SPEC},offline=0-1")
        assert format_list((await changes.get()).zone("socket/1").cpus) == "2-3"


async def test_link_events_are_heard_once_a_nic_is_local_to_some_cpus(tree, monkeypatch):
    monkeypatch.setattr(watch, "_SETTLE_SECONDS", 0)
    devices, links = Kernel(), Kernel()
    async with watching(tree, devices=devices.open, links=links.open) as changes:
        with await devices.opened.get() as events:
            assert links.opened.empty()
            tree.become(f"{SPEC},nic=1")
            events.send(b"pci")
            with await links.opened.get() as link_events:
                tree.become(f"{SPEC},nic=uplink@1")
                link_events.send(b"net")
                while [device.names for device in (await changes.get()).devices] != [("uplink",)]:
                    pass


async def test_an_unreadable_tree_keeps_the_last_machine_and_is_logged_once(tree, scans):
    with capture_logs() as logs:
        async with watching(tree, interval=0.01) as changes:
            tree.write(f"{CPU}/online", "")
            await until(lambda: sum(isinstance(scan, TopologyError) for scan in scans) > 2)
            assert changes.empty()
            tree.become(f"{SPEC},offline=3")
            while format_list((await changes.get()).cpus) != "0-2":
                pass
    assert sum("rescan failed" in entry["event"] for entry in logs) == 1


async def test_a_change_whose_handler_failed_is_offered_again(tree):
    offered = []

    def fail_once(machine):
        offered.append(machine)
        assert len(offered) > 1

    async with watching(tree, fail_once, interval=0.01):
        isolate(tree, "1")
        await until(lambda: len(offered) == 2)
    assert offered[0] == offered[1]


async def test_an_unusable_tree_fails_the_start(tmp_path):
    kernel = Kernel()
    with pytest.raises(TopologyError, match="no sysfs"):
        await MachineWatcher(tmp_path, print, devices=kernel.open).start()
    with await kernel.opened.get() as events:
        assert events.recv(1) == b""
