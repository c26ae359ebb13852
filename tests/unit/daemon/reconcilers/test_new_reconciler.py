"""A reconciler that is only added to the list takes part in everything."""

import asyncio
import errno
import json

import pytest

from agent.daemon import status_source
from agent.daemon.reconcilers.base import Change, Reconciler
from agent.daemon.record import NAME, load_record
from agent.daemon.service import core
from tests.simulation import invariants
from tests.unit.daemon.reconcilers.workqueue_mask import FILE, WorkqueueMask
from tests.unit.daemon.rig import ALL, eventually
from tests.unit.daemon.scenes import Scene, virtual
from topology.cpuset import format_list

ORIGINAL = "0-3"


def add_to_list(monkeypatch, kind):
    monkeypatch.setattr(core, "RECONCILERS", (*core.RECONCILERS, kind))


@pytest.fixture
def mask(rig, monkeypatch):
    add_to_list(monkeypatch, WorkqueueMask)
    path = rig.sysfs / FILE
    path.write_text(ORIGINAL)
    return path


async def test_a_setting_is_saved_before_its_first_write_and_put_back_by_a_later_agent(
    rig, mask, monkeypatch
):
    on_disk, write = [], WorkqueueMask.write

    def watched(self, value):
        on_disk.append(json.loads((rig.state / NAME).read_text()))
        return write(self, value)

    monkeypatch.setattr(WorkqueueMask, "write", watched)
    await rig.start()
    db = await rig.exclusive("db")
    others = format_list(0xFF & ~rig.cpus(db))
    await eventually(lambda: mask.read_text() == others)
    assert (on_disk[0]["format"], on_disk[0]["originals"]) == (1, {"workqueues": {FILE: ORIGINAL}})

    mask.write_text(ALL)
    await eventually(lambda: mask.read_text() == others)

    await rig.stop()
    assert mask.read_text() == others, "a shutdown leaves it"
    await rig.runtime.disconnected()
    await rig.start()
    assert (await rig.service.status_source.release()).warnings == ()
    assert mask.read_text() == ORIGINAL
    await rig.service.status_source.resume()
    await eventually(lambda: mask.read_text() == others)


async def test_a_failing_write_shows_in_the_status_and_in_a_release(rig, mask, monkeypatch):
    def refuse(self, value):
        raise OSError(errno.EIO, "Input/output error")

    warning = f"{FILE} could not be written (Input/output error); trying again"
    await rig.start()
    await eventually(lambda: mask.read_text() == ALL)
    with monkeypatch.context() as broken:
        broken.setattr(WorkqueueMask, "write", refuse)
        broken.setattr(status_source, "COMMAND_SECONDS", 0.02)
        await rig.service.status_source.release()
        await eventually(lambda: warning in rig.status().warnings)
        left = (await rig.service.status_source.release()).warnings
        assert {"the workqueue mask is not back yet", warning} <= set(left)
    await eventually(lambda: mask.read_text() == ORIGINAL and warning not in rig.status().warnings)


class Recorder(Reconciler):
    name = "recorder"
    subject = "a recording"

    def __init__(self, context):
        super().__init__(context)
        self.context = context
        self.modes, self.changes, self.nodes = [], [], []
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

    def node_changed(self, node):
        self.nodes.append(node)

    def blocks_start(self, container):
        return self.blocking

    def warnings(self, container):
        return [f"{container.spec.pod.name} is recorded"] if container else []


async def recorded_scene(monkeypatch, configuration=""):
    add_to_list(monkeypatch, Recorder)
    node = await Scene.begin(configuration)
    return node, node.agent.reconcilers.get(Recorder)


@virtual
async def test_it_is_told_of_settings_containers_and_the_node(monkeypatch):
    node, recorder = await recorded_scene(monkeypatch)
    web, db = await node.sharer("web"), await node.exclusive("db")
    exclusive = node.cpus(db)
    await node.stop(db)
    assert recorder.changes == [
        *(("web", change) for change in (Change.CREATED, Change.STARTED, Change.RUNNING)),
        ("db", Change.CREATED),
        ("web", Change.SHARED_CPUS),
        *(("db", change) for change in (Change.STARTED, Change.RUNNING, Change.ENDED)),
        ("web", Change.SHARED_CPUS),
    ]
    assert [each.exclusive for each in recorder.nodes] == [0, exclusive, 0]
    assert node.warnings(web) == "web is recorded"
    node.configure("apply: observe")
    await node.exclusive("unplaced")
    assert (recorder.modes[0], recorder.modes[-1], len(recorder.nodes)) == ("cgroup", "observe", 3)


@virtual
async def test_a_restarted_agent_does_not_tell_it_of_an_empty_node(monkeypatch):
    node, _ = await recorded_scene(monkeypatch)
    db = await node.exclusive("db")
    await asyncio.sleep(1)
    await node.restart()
    assert [each.exclusive for each in node.agent.reconcilers.get(Recorder).nodes] == [node.cpus(db)]


@virtual
async def test_an_exclusive_start_waits_until_it_is_ready_or_time_is_up(monkeypatch):
    node, recorder = await recorded_scene(monkeypatch, "startWaitSeconds: 1")
    recorder.blocking = "the recording"
    starting = asyncio.create_task(node.exclusive("db"))
    await asyncio.sleep(0.5)
    assert not starting.done()
    recorder.blocking = ""
    recorder.context.progressed()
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
    recorder.context.save_then(lambda: on_disk.append(load_record(node.store).originals))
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

        def __init__(self, context):
            super().__init__(context)
            self.parts = (Inner(),)
            self.parts[0].containers = {"ended"} if leaks else set()

    add_to_list(monkeypatch, Leaky)
    node = await Scene.begin()
    if leaks:
        with pytest.raises(AssertionError, match=r"Inner\.containers leaks"):
            invariants.check_nothing_left(node)
    else:
        invariants.check_nothing_left(node)
