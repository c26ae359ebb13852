import json
from asyncio import sleep
from pathlib import Path

import pytest

from agent.daemon.mode import Stage
from agent.daemon.record import FORMAT, NAME, Record, load_record
from agent.daemon.release import MARKER, load_stage
from agent.daemon.system.state_directory import StateDirectory
from tests.simulation.kernel import MemoryStore
from tests.support.kubelet import make_container, make_pod
from tests.unit.daemon.scenes import Scene, virtual

FORMAT_1 = (Path(__file__).parent / "record-format-1.json").read_bytes()


def altered(**fields):
    return json.dumps(json.loads(FORMAT_1) | fields).encode()


def test_format_1_stays_readable():
    """Running agents have written such files, so the fixture is never to be edited."""
    record = load_record(MemoryStore({NAME: FORMAT_1}))
    machine = record.previous_machine()
    assert (machine.cpus, machine.zone("socket/1").cpus) == (0xFF, 0xF0)
    assert (record.node_labels, record.has_pinned) == ({"pool": "db"}, True)
    assert record.containers["mixed"].exclusive == "1"
    assert record.containers["waiting"].demoted
    assert record.quotas["/kubepods/pod-db"] == (200_000, 100_000)


def test_fields_from_a_later_version_are_skipped():
    assert load_record(MemoryStore({NAME: altered(novelty=1)})).has_pinned


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "truncated", id="empty"),
        pytest.param(FORMAT_1[:200], "truncated", id="cut off"),
        pytest.param(b"\xff\xfe", "malformed", id="not text"),
        pytest.param(b"[]", "Expected `object`", id="another shape"),
        pytest.param(altered(format=2), "it has format 2", id="a later format"),
        pytest.param(altered(machine={"cpus": "0"}), "bad machine description", id="bad machine"),
        pytest.param(altered(containers={"a": {"exclusive": "9-1"}}), "runs backwards", id="bad set"),
        pytest.param(altered(quotas={"/../x": [1, 1]}), "does not stay below", id="a path that leaves"),
        pytest.param(altered(quotas={"/x": [-1, 1]}), "not positive", id="bad quota"),
    ],
)
def test_a_damaged_record_is_ignored_with_the_cause(data, cause, logs):
    assert load_record(MemoryStore({NAME: data})) == Record(format=FORMAT)
    assert cause in logs[0]["cause"]


@virtual
async def test_the_record_is_written_after_the_reply_and_once_for_a_burst():
    node = await Scene.begin()
    await sleep(1)
    writes, write = [], node.store.write
    node.store.write = lambda name, data: writes.append(name) or write(name, data)
    containers = [await node.sharer(f"web-{number}") for number in range(20)]
    assert writes == []
    await sleep(600)
    assert writes == [NAME]
    assert load_record(node.store).containers.keys() == {each.id for each in containers}


@virtual
async def test_a_mixed_containers_exclusive_part_outlasts_restarts_that_never_synchronize():
    node = await Scene.begin()
    pod = make_pod("shop", cpu=1500)
    mixed = await node.launch(pod, make_container(pod, cpu=1500))
    before = node.agent.engine.assignment(mixed.id)
    await sleep(1)
    node.kill()
    node.launch_agent()
    await sleep(10)
    assert mixed.id in load_record(node.store).containers
    await node.restart()
    assert node.agent.engine.assignment(mixed.id) == before


@virtual
async def test_a_full_disk_is_reported_and_the_write_retried():
    node = await Scene.begin()
    node.store.full = True
    db = await node.exclusive("db")
    await sleep(1)
    assert "No space left" in node.agent.record_writer.warning
    assert (
        node.agent.record_writer.is_idle(),
        node.agent.record_writer.is_current(),
    ) == (True, False)
    node.store.full = False
    await sleep(11)
    assert (db.id in load_record(node.store).containers, node.agent.record_writer.warning) == (
        True,
        "",
    )


def test_dying_in_a_write_leaves_the_old_file_whole(tmp_path, monkeypatch):
    store = StateDirectory(tmp_path)
    store.write(NAME, b"old")
    with monkeypatch.context() as dying, pytest.raises(TypeError):
        dying.setattr(Path, "replace", None)
        store.write(NAME, b"new")
    assert store.read(NAME) == b"old"
    store.write(NAME, b"newer")
    assert (store.read(NAME), [path.name for path in tmp_path.iterdir()]) == (b"newer", [NAME])


def test_a_damaged_release_marker_still_means_released():
    assert load_stage(MemoryStore({MARKER: b"{"}), "") is Stage.RELEASED


@virtual
async def test_a_release_marker_that_cannot_be_written_is_tried_again():
    node = await Scene.begin()
    node.store.full = True
    node.agent.release.begin()
    await sleep(1)
    assert "No space left" in node.agent.release.warning
    node.store.full = False
    await sleep(6)
    assert (load_stage(node.store, ""), node.agent.release.warning) == (Stage.RELEASING, "")
