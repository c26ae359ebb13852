"""A cgroup above the pods can have fewer CPUs and memory nodes than the machine."""

from asyncio import sleep

import pytest

from agent.daemon.containers.container import RuntimeSpec, TrackedContainer
from agent.daemon.containers.parent_cpuset import likely_parents
from cgroups.cgroup import Cgroup
from cgroups.paths import locate
from tests.simulation.kernel import Kernel
from tests.unit.daemon.rig import MACHINE, eventually
from tests.unit.daemon.scenes import Scene, virtual
from topology.describe import describe, from_description
from topology.restrict import restricted
from topology.synthetic import synthetic_machine


def confine(rig, folder, cpus, mems="0-1"):
    (rig.cgroup_root / folder).mkdir(parents=True, exist_ok=True)
    (rig.cgroup_root / folder / "cpuset.mems.effective").write_text(mems)
    (rig.cgroup_root / folder / "cpuset.cpus.effective").write_text(cpus)


@pytest.mark.parametrize("folder", ["", "kubepods"], ids=["the root", "kubepods"])
async def test_only_the_parents_cpus_and_memory_nodes_are_given_out(rig, folder):
    confine(rig, folder, "4-7", "0")
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    await rig.settled()
    assert (rig.runtime.cpuset(db), rig.runtime.cpuset(web)[0]) == (("6-7", "0"), "4-5")
    assert rig.status().warnings == tuple(
        f"{what} are not used: the cpuset of the cgroup /{folder} leaves them out"
        for what in ("CPUs 0-3", "memory nodes 1")
    )


async def test_a_change_of_the_parent_is_followed(rig):
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    others, closed = ("4-7", 0x0F) if rig.cpus(db) & 0x0F else ("0-3", 0xF0)
    confine(rig, "kubepods", others)
    await eventually(lambda: not (rig.cpus(db) | rig.cpus(web)) & closed and not rig.cpus(db) & rig.cpus(web))
    assert rig.cpus(db).bit_count() == 2
    confine(rig, "kubepods", "0-7")
    await eventually(lambda: rig.cpus(web) | rig.cpus(db) == 0xFF and not rig.status().warnings)


def test_a_containers_path_shows_an_unusual_parent():
    cgroup = Cgroup(Kernel(None), locate("/nodes/a/kubepods/burstable/pod1/c"))
    assert likely_parents([TrackedContainer("c", None, RuntimeSpec(), cgroup)])[0] == (
        "nodes",
        "a",
        "kubepods",
    )


def test_zones_keep_their_names_and_an_empty_set_restricts_nothing():
    machine = synthetic_machine(MACHINE)
    part = restricted(machine, 0xE0, -1)
    assert (part.zone("socket/1").cpus, part.zone("core/2").cpus, part.zone("socket/0")) == (0xE0, 0x20, None)
    assert from_description(describe(part)) == part
    assert restricted(machine, 0x100, 0b100) is machine


@virtual
async def test_the_quota_stays_while_the_kernel_runs_a_container_outside_its_cpus():
    node = await Scene.begin()
    node.kernel.cpus = lambda parts: 0b1
    db = await node.exclusive("db")
    await sleep(1)
    assert node.files(db)["cpu.max"] == node.pod_files(node.pod_of(db))["cpu.max"] == "200000 100000"
    del node.kernel.cpus
    await sleep(6)
    assert node.files(db)["cpu.max"] == "max 100000"
