"""Cpuset partitions, on the simulation's kernel."""

import asyncio
import re

import pytest

from agent.daemon.containers.parent_cpuset import ParentCpuset, read_parent_cpuset
from agent.daemon.mode import Stage
from agent.daemon.record import NAME
from cgroups.files import MountedTree
from nri_proto.plugin import RuntimeInfo
from tests.simulation.node import parts_of
from tests.simulation.quiet_kernel import EXCLUSIVE, PARTITION
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.reconcilers.quiet_scene import WAYS, QuietScene
from tests.unit.daemon.scenes import MACHINE, virtual
from topology.synthetic import synthetic_machine


@pytest.mark.parametrize("driver", ["cgroupfs", "systemd"])
@pytest.mark.parametrize("sharers", [5, 50])
@virtual
async def test_a_start_takes_four_writes_beside_any_number_of_sharers(driver, sharers):
    scene = await QuietScene.begin()
    others = [await scene.sharer(f"web-{number}", cpu=10) for number in range(sharers)]
    db = await scene.exclusive("db", driver=driver, annotations={"nearfar/pin-memory": "false"})
    assert scene.partition(db) == scene.cpus(db), "it is there before the program runs"
    assert {scene.cpus(each) for each in others} == {0xFF & ~scene.cpus(db)}
    assert (scene.report(db).level, scene.warnings(db)) == ("processes", "")
    await asyncio.sleep(20)
    await scene.restart()
    written = [name for _, name, _ in scene.kernel.writes if name != "cpu.max"]
    assert written == [EXCLUSIVE] * 3 + [PARTITION]
    await scene.stop(db)
    await asyncio.sleep(20)
    assert scene.written("cpuset.cpus") == []
    assert {scene.cpus(each) for each in others} == {0xFF}


@virtual
async def test_with_the_feature_off_nothing_new_is_written_or_recorded():
    scene = await QuietScene.begin("")
    db = await scene.exclusive("db", annotations={"nearfar/quiet": "full"})
    await asyncio.sleep(20)
    assert (scene.kernel.lists(), scene.host.writes, scene.agent.reconcilers.save().keys()) == (
        {},
        [],
        {"quotas"},
    )
    assert (scene.report(db).asked, scene.report(db).level) == ("full", "none")
    assert scene.warnings(db) == "it asks for the quiet level full, but quiet.allowed is none"


@pytest.mark.parametrize(("lack", "words"), [("permits", "CAP_SYS_ADMIN"), ("has_partitions", "Linux 6.7")])
@virtual
async def test_without_a_partition_the_sharers_are_moved_before_the_start(lack, words):
    scene = await QuietScene.begin()
    setattr(scene.kernel, lack, False)
    web = await scene.sharer("web")
    db = await scene.exclusive("db")
    assert not scene.cpus(web) & scene.cpus(db)
    assert words in scene.warnings(db)
    assert "started after" not in scene.warnings(db)
    assert scene.report(db).level == "none"
    setattr(scene.kernel, lack, True)
    await asyncio.sleep(6)
    assert (scene.report(db).level, scene.warnings(db)) == ("processes", "")


@virtual
async def test_pod_mates_are_written_and_two_partitions_fit_in_one_pod():
    scene = await QuietScene.begin()
    pod = make_pod("shop", cpu=3500)
    web = await scene.launch(pod, make_container(pod, "web", cpu=500))
    db = await scene.launch(pod, make_container(pod, "db", cpu=2000))
    cache = await scene.launch(pod, make_container(pod, "cache", cpu=1000))
    assert [scene.partition(each).bit_count() for each in (db, cache)] == [2, 1]
    assert scene.cpus(web) == 0xFF & ~scene.cpus(db) & ~scene.cpus(cache)


@virtual
async def test_a_pod_mate_that_starts_with_a_stale_cpuset_breaks_it_only_for_a_moment():
    scene = await QuietScene.begin("quiet: {default: processes}\ndriftIntervalSeconds: 3600")
    await asyncio.sleep(1)
    floater, pod = await scene.sharer("floater"), make_pod("shop", cpu=2500)
    web = await scene.create(pod, make_container(pod, "web", cpu=500))
    db = await scene.launch(pod, make_container(pod, "db", cpu=2000))
    await scene.begin_start(web)
    assert scene.partition(db) is None
    await asyncio.sleep(0.1)
    assert (scene.partition(db), scene.warnings(db)) == (scene.cpus(db), "")
    assert scene.cpus(floater) == scene.cpus(web) == 0xFF & ~scene.cpus(db)


@virtual
async def test_a_resize_never_dissolves_it():
    scene = await QuietScene.begin()
    await scene.sharer("web")
    db = await scene.exclusive("db")
    for count in (3, 2):
        await scene.resize(db, make_resources(count * 1000, count * 1000))
        await asyncio.sleep(1)
        assert scene.partition(db) == scene.agent.containers[db.id].desired.exclusive
        assert set(scene.kernel.lists().values()) == {scene.partition(db)}
    assert [value for _, value in scene.written(PARTITION)] == ["root"]


@pytest.mark.parametrize("how", WAYS)
@virtual
async def test_everything_is_put_back_but_the_list_of_somebody_else(how):
    scene = await QuietScene.begin()
    scene.kernel.files(("kubepods",))[EXCLUSIVE] = "0,2-7"
    web = await scene.sharer("web")
    db = await scene.exclusive("db", cpus=7)
    assert scene.partition(db) == 0xFE
    await scene.undo(how, db)
    assert (scene.kernel.lists(), scene.kernel.partitions()) == ({("kubepods",): 0xFD}, {})
    assert scene.kernel.marked() == []
    assert scene.cpus(web) == (0x01 if "switch" in how else 0xFF)
    assert "cpuset" not in scene.agent.reconcilers.save()
    assert (scene.agent.controller.mode.stage is Stage.RELEASED) == (how == "release")


@pytest.mark.parametrize("writes", range(4))
@virtual
async def test_a_kill_after_any_write_leaves_nothing_behind(writes):
    scene = await QuietScene.begin()
    records = []
    scene.kernel.before_write = lambda _, name, value: name != "cpu.max" and records.append(scene.store[NAME])
    db = await scene.exclusive("db")
    scene.kill()
    made = [write for write in scene.kernel.writes if write[1] != "cpu.max"]
    for parts, name, _ in made[writes + 1 :]:
        del scene.kernel.files(parts)[name]
    scene.store[NAME] = records[writes]
    await scene.undo("stop unseen", db)
    assert scene.kernel.lists() == {}


@pytest.mark.parametrize("marked", [True, False])
@virtual
async def test_without_its_record_an_agent_moves_nobody_and_takes_the_partition_over(marked):
    scene = await QuietScene.begin()
    await scene.sharer("web")
    db = await scene.exclusive("db")
    cpus = scene.cpus(db)
    scene.kill()
    scene.store.clear()
    if not marked:
        erase_marks(scene)
    await scene.restart()
    assert (scene.partition(db), scene.report(db).level) == (cpus, "processes")
    await scene.undo("stop", db)
    assert scene.kernel.lists() == {}


DAMAGES = {
    "deleted": lambda record: None,
    "of another boot": lambda record: record.replace(b'"first"', b'"other"'),
    "with a damaged part": lambda record: record.replace(b'"first"', b"7"),
    "with other CPUs": lambda record: re.sub(rb'("exclusive:[^"]*"):"[^"]*"', rb'\1:"1"', record),
    "with no list of CPUs": lambda record: re.sub(rb'("exclusive:[^"]*"):"[^"]*"', rb'\1:"x"', record),
}


def lose_record(scene, damage="deleted"):
    scene.kill()
    record = scene.store.pop(NAME)
    if damaged := DAMAGES[damage](record):
        assert damaged != record
        scene.store[NAME] = damaged


def erase_marks(scene):
    for parts in scene.kernel.marked():
        files = scene.kernel.files(parts)
        for name in [name for name in files if name.startswith("user.")]:
            del files[name]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("how", ["stop unseen", "switch off unseen", "release"])
@virtual
async def test_everything_is_put_back_without_the_record(how, damage):
    scene = await QuietScene.begin()
    scene.kernel.files(("kubepods",))[EXCLUSIVE] = "0"
    await scene.sharer("web")
    db = await scene.exclusive("db", cpus=4)
    await asyncio.sleep(1)
    lose_record(scene, damage)
    await scene.undo(how, db)
    kernel = scene.kernel
    assert (kernel.lists(), kernel.partitions(), kernel.marked()) == ({("kubepods",): 1}, {}, [])


@virtual
async def test_marks_are_found_below_a_list_that_is_all_somebody_elses():
    scene = await QuietScene.begin()
    scene.kernel.files(("kubepods",))[EXCLUSIVE] = "1-7"
    db = await scene.exclusive("db")
    assert ("kubepods",) not in scene.kernel.marked()
    lose_record(scene)
    await scene.undo("switch off unseen", db)
    assert scene.kernel.lists() == {("kubepods",): 0xFE}


@virtual
async def test_marks_still_lead_to_a_partition_that_could_not_be_undone():
    scene = await QuietScene.begin()
    db = await scene.exclusive("db")
    scene.kernel.broken.add(parts_of(db))
    await scene.undo("switch off", db)
    lose_record(scene)
    scene.kernel.broken.clear()
    await scene.undo("switch off unseen", db)
    assert (scene.kernel.lists(), scene.kernel.marked(), scene.files(db)[PARTITION]) == ({}, [], "member")


@virtual
async def test_a_partition_that_an_earlier_release_made_is_marked_after_the_upgrade():
    scene = await QuietScene.begin()
    db = await scene.exclusive("db")
    erase_marks(scene)
    await scene.restart()
    await asyncio.sleep(1)
    lose_record(scene)
    await scene.undo("switch off unseen", db)
    assert scene.kernel.lists() == {}


@virtual
async def test_a_node_that_refuses_marks_still_gets_partitions_and_is_put_back():
    def refuse(*_):
        raise PermissionError

    scene = await QuietScene.begin()
    scene.kernel.attribute = scene.kernel.set_attribute = refuse
    db = await scene.exclusive("db")
    await scene.restart()
    assert (scene.partition(db), scene.warnings(db)) == (scene.cpus(db), "")
    await scene.undo("stop", db)
    assert (scene.kernel.lists(), scene.agent.reconcilers.warnings(None)) == ({}, [])


@virtual
async def test_marked_cgroups_nested_very_deeply_do_not_stop_the_next_agent():
    scene = await QuietScene.begin()
    db = await scene.exclusive("db")
    for depth in range(1, 1100):
        scene.kernel.cgroups[(*parts_of(db), *["x"] * depth)] = {"user.nearfar.exclusive": "1"}
    await scene.restart()
    assert scene.report(db).level == "processes"


@virtual
async def test_without_a_record_another_programs_partition_is_left_alone():
    scene = await QuietScene.begin()
    db = await scene.exclusive("db")
    theirs = scene.kernel.lists(), scene.kernel.partitions()
    erase_marks(scene)
    lose_record(scene)
    await scene.undo("switch off unseen", db)
    assert (scene.kernel.lists(), scene.kernel.partitions()) == theirs


@virtual
async def test_originals_of_an_earlier_boot_are_dropped():
    scene = await QuietScene.begin()
    db = await scene.exclusive("db")
    await asyncio.sleep(1)
    scene.kill()
    # Marks end with their cgroups, so none outlives a boot.
    erase_marks(scene)
    scene.host.boot, theirs = "second", scene.kernel.lists()[("kubepods",)]
    await scene.undo("stop unseen", db)
    assert scene.kernel.lists()[("kubepods",)] == theirs


@pytest.mark.parametrize(("machine", "level"), [(MACHINE, "full"), (f"{MACHINE},isolated=6-7", "processes")])
@virtual
async def test_the_level_full_and_cpus_isolated_at_boot_get_an_isolated_partition(machine, level):
    scene = await QuietScene.begin(machine=machine)
    db = await scene.exclusive(
        "db", annotations={"nearfar/quiet": level, "prefer-isolated-cpus.nearfar": "true"}
    )
    assert (scene.files(db)[PARTITION], scene.report(db).level) == ("isolated", level)


@virtual
async def test_a_mixed_container_gets_what_is_possible_and_is_told():
    scene = await QuietScene.begin("quiet: {default: interrupts}")
    scene.host.add_interrupt(5, "eth0")
    pod = make_pod("db", cpu=1500, annotations={"prefer-shared-cpus.nearfar": "false"})
    db = await scene.launch(pod, make_container(pod, cpu=1500))
    assert scene.host.affinity(5) == 0xFF & ~scene.agent.containers[db.id].desired.exclusive != 0xFF
    assert (scene.partition(db), scene.report(db).level) == (None, "none")
    assert "a mixed container cannot be a partition" in scene.warnings(db)


@virtual
async def test_a_preemption_hands_the_partition_over():
    scene = await QuietScene.begin("quiet: {default: interrupts}\ntrustedNamespaces: ['*']")
    low = await scene.exclusive("low", cpus=6)
    high = await scene.exclusive("high", cpus=4, annotations={"nearfar/priority": "100"})
    assert scene.kernel.partitions() == {parts_of(high): scene.cpus(high)}
    assert (scene.cpus(low), scene.warnings(high)) == (0xFF & ~scene.cpus(high), "")
    assert set(scene.kernel.lists().values()) == {scene.cpus(high)}
    await scene.undo("stop", high)
    await asyncio.sleep(60)
    assert (scene.partition(low).bit_count(), scene.report(low).level) == (6, "interrupts")


@virtual
async def test_a_policy_sets_the_level():
    policy = "{name: calm, select: {pod: db}, preferences: {quiet: processes}}"
    scene = await QuietScene.begin(f"quiet: {{allowed: processes}}\npolicies: [{policy}]")
    db, _ = await scene.exclusive("db"), await scene.exclusive("cache")
    assert list(scene.kernel.partitions()) == [parts_of(db)]


@pytest.mark.parametrize(("runtime", "state"), [("containerd", "isolated"), ("cri-o", None)])
@virtual
async def test_crios_annotation_is_left_to_crio(runtime, state):
    scene = await QuietScene.begin()
    scene.agent.plugin.connected(RuntimeInfo(runtime, "1.36"))
    db = await scene.exclusive("db", annotations={"cpu-load-balancing.crio.io": "disable"})
    assert scene.files(db).get(PARTITION) == state
    await scene.exclusive("cache", annotations={"cpu-shared.crio.io": "enable"})
    warnings = [text for each in scene.agent.engine.report().containers for text in each.warnings]
    assert len(warnings) == (runtime != "cri-o")


@pytest.mark.parametrize(("own", "closed"), [("", 0), ("0-5", 0xC0)])
def test_the_pods_parent_does_not_seem_to_lose_the_cpus_of_a_partition(tmp_path, own, closed):
    (tmp_path / "cgroup.controllers").write_text("cpuset")
    parent = tmp_path / "kubepods"
    parent.mkdir()
    effective = "0-1,4-5" if own else "0-1,4-7"
    for name, value in {"cpuset.cpus": own, "cpuset.cpus.effective": effective, EXCLUSIVE: "2-3"}.items():
        (parent / name).write_text(value)
    found = read_parent_cpuset(MountedTree(tmp_path), [("kubepods",)], synthetic_machine(MACHINE))
    assert found == (ParentCpuset(closed, 0, "/kubepods") if closed else ParentCpuset())


@pytest.mark.parametrize("level", ["none", "processes"])
@virtual
async def test_a_partition_that_has_ended_does_not_count_for_the_next_holder_of_its_cpus(level):
    scene = await QuietScene.begin("quiet: {allowed: processes}")
    web = await scene.sharer("web")
    old = await scene.exclusive("old", annotations={"nearfar/quiet": "processes"})
    cpus = scene.cpus(old)
    await asyncio.sleep(1)
    # The pass that would notice its end stalls.
    scene.stall = lambda queue: 20 if queue == "cpus" else 0
    await scene.stop(old)
    await asyncio.sleep(0.01)
    scene.stall = lambda queue: 0
    new = await scene.exclusive("new", annotations={"nearfar/quiet": level})
    await asyncio.sleep(1)
    assert scene.cpus(new) == cpus
    assert not scene.cpus(web) & cpus
