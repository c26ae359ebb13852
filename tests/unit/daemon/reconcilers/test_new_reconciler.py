"""A reconciler that is only added to the list takes part in everything."""

import asyncio

import pytest

from agent.daemon.reconcilers.base import Change, Reconciler
from agent.daemon.record import NAME, load_record
from agent.daemon.service import core
from tests.simulation import invariants
from tests.unit.daemon.scenes import Scene, virtual


def add_to_list(monkeypatch, kind):
    monkeypatch.setattr(core, "RECONCILERS", (*core.RECONCILERS, kind))


class Recorder(Reconciler):
    name = "recorder"
    subject = "a recording"

    def __init__(self, services):
        super().__init__(services)
        self.services = services
        self.modes, self.changes = [], []
        self.saved = {}
        self.blocking = ""

    def restore(self, saved):
        if "damaged" in saved:
            raise ValueError("it is damaged")
        self.saved = dict(saved)

    def save(self):
        return self.saved

    def configure(self, config):
        self.modes.append(config.mode.apply)

    def container_changed(self, container, change):
        self.changes.append((container.spec.pod.name, change))

    def shared_cpus_changed(self, containers):
        self.changes += [(each.spec.pod.name, "shared CPUs") for each in containers]

    def blocks_start(self, container):
        return self.blocking

    def warnings(self, container):
        return [f"{container.spec.pod.name} is recorded"] if container else []


async def recorded_scene(monkeypatch, configuration=""):
    add_to_list(monkeypatch, Recorder)
    node = await Scene.begin(configuration)
    return node, node.agent.reconcilers.get(Recorder)


@virtual
async def test_it_is_told_of_settings_and_containers(monkeypatch):
    node, recorder = await recorded_scene(monkeypatch)
    web, db = await node.sharer("web"), await node.exclusive("db")
    await node.stop(db)
    assert recorder.changes == [
        *(("web", change) for change in (Change.CREATED, Change.STARTED, Change.RUNNING)),
        ("db", Change.CREATED),
        ("web", "shared CPUs"),
        *(("db", change) for change in (Change.STARTED, Change.RUNNING, Change.ENDED)),
        ("web", "shared CPUs"),
    ]
    assert node.warnings(web) == "web is recorded"
    node.configure("apply: observe")
    await node.exclusive("unplaced")
    assert (recorder.modes[0], recorder.modes[-1]) == ("cgroup", "observe")


@virtual
async def test_an_exclusive_start_waits_until_it_is_ready_or_time_is_up(monkeypatch):
    node, recorder = await recorded_scene(monkeypatch, "startWaitSeconds: 1")
    recorder.blocking = "the recording"
    starting = asyncio.create_task(node.exclusive("db"))
    await asyncio.sleep(0.5)
    assert not starting.done()
    recorder.blocking = ""
    recorder.services.progressed()
    await asyncio.sleep(0.001)
    assert node.warnings(starting.result()) == "db is recorded"
    recorder.blocking = "the recording"
    assert "started after waiting 1000 ms for the recording" in node.warnings(await node.exclusive("late"))


@virtual
async def test_it_may_not_overwrite_while_the_record_cannot_be_written(monkeypatch):
    node, recorder = await recorded_scene(monkeypatch)
    on_disk = []
    node.store.full = True
    recorder.saved["file"] = "original"
    recorder.services.save_then(lambda: on_disk.append(load_record(node.store).originals))
    await asyncio.sleep(60)
    assert on_disk == []
    node.store.full = False
    await asyncio.sleep(60)
    assert on_disk == [{"recorder": {"file": "original"}}]


@virtual
async def test_damaged_originals_are_dropped_and_those_of_a_newer_version_are_kept(monkeypatch):
    node, _ = await recorded_scene(monkeypatch)
    node.kill()
    node.store[NAME] = b'{"format":1,"originals":{"recorder":{"damaged":1},"newer":{"file":"0-3"}}}'
    await node.restart()
    assert load_record(node.store).originals == {"newer": {"file": "0-3"}}


class Inner:
    __slots__ = ("containers",)


@pytest.mark.parametrize("leaks", [False, True])
@virtual
async def test_the_simulation_finds_a_leak_deep_inside_it(monkeypatch, leaks):
    class Leaky(Reconciler):
        name = "leaky"
        subject = "a leak"

        def __init__(self, services):
            super().__init__(services)
            self.parts = (Inner(),)
            self.parts[0].containers = {"ended"} if leaks else set()

    add_to_list(monkeypatch, Leaky)
    node = await Scene.begin()
    if leaks:
        with pytest.raises(AssertionError, match=r"Inner\.containers leaks"):
            invariants.check_nothing_left(node)
    else:
        invariants.check_nothing_left(node)
