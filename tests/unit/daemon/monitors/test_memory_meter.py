"""Where a container's pages are: what the engine is told, and when it is read again."""

from asyncio import sleep
from dataclasses import replace

import pytest

from tests.support.kubelet import GIB, MIB
from tests.unit.daemon.monitors.test_usage import INTERVAL, Measuring
from tests.unit.daemon.scenes import MACHINE, virtual
from topology.cpuset import lowest

HUGE_PAGE = 2 * MIB


def hold(node, container, *mib):
    """Give it this much on each node."""
    sizes = " ".join(f"N{number}={size * MIB}" for number, size in enumerate(mib))
    node.files(container).update({"memory.current": str(sum(mib) * MIB), "memory.numa_stat": f"anon {sizes}"})


def pages(node, container):
    found = node.agent.engine.state.lasting.use[container.id].pages
    return found and [size // MIB for size in found.values()]


async def floating(*mib, configuration="", machine=MACHINE):
    node = await Measuring.begin(configuration, machine)
    web = node.run(await node.sharer("web"), 0.5)
    hold(node, web, *mib)
    await sleep(INTERVAL + 2)
    return node, web


@virtual
async def test_the_engine_learns_the_pages_of_a_floating_container():
    node, web = await floating(30, 70)
    assert (pages(node, web), node.measured(web).remote_memory) == ([30, 70], 0)


@virtual
async def test_a_machine_with_one_node_needs_no_pages():
    node, web = await floating(100, machine="cores=4,memory=4Gi")
    assert (pages(node, web), node.measured(web).remote_memory) == (None, 0)


@virtual
@pytest.mark.parametrize(
    ("before", "after", "at_once"),
    [
        pytest.param([0, 1], [0, 350], True, id="it grows"),
        pytest.param([100, 250], [100, 0], True, id="it shrinks"),
        pytest.param([0, 1], [0, 4], False, id="a few MiB"),
        pytest.param([0, 1000], [40, 1000], False, id="a small share"),
        pytest.param([0, 350], [350, 0], False, id="the kernel moves them"),
    ],
)
async def test_pages_are_read_at_once_after_a_notable_change_and_otherwise_in_time(before, after, at_once):
    node, web = await floating(*before)
    hold(node, web, *after)
    await sleep(INTERVAL)
    assert pages(node, web) == (after if at_once else before)
    await sleep(5 * INTERVAL)
    assert pages(node, web) == after


@virtual
async def test_small_changes_add_up():
    node, web = await floating(0, 100)
    for size in (103, 106):
        hold(node, web, 0, size)
        await sleep(INTERVAL)
    assert pages(node, web) == [0, 106]


@virtual
async def test_pages_are_read_at_once_when_its_cpus_are_on_other_nodes():
    node, web = await floating(0, 100)
    hold(node, web, 40, 60)
    await node.exclusive("db", 4)
    await sleep(INTERVAL)
    measured = node.measured(web)
    assert (measured.cpus, pages(node, web), measured.remote_memory) == ("0-3", [40, 60], 0.6)


@virtual
async def test_huge_pages_count_although_its_memory_use_leaves_them_out():
    node = await Measuring.begin(machine=f"{MACHINE},hugepages-2mi=1Gi")
    db = node.run(await node.exclusive("db", 4), 1.0)
    assert lowest(node.cpus(db)) == 4
    tracked = node.agent.containers[db.id]
    resources = replace(tracked.spec.resources, hugepages=((HUGE_PAGE, GIB),))
    tracked.spec = replace(tracked.spec, resources=resources)
    hold(node, db, 0, 2)
    await sleep(INTERVAL + 2)
    node.files(db)["hugetlb.2MB.numa_stat"] = f"total={GIB} N0={GIB} N1=0"
    await sleep(INTERVAL)
    assert (pages(node, db), node.measured(db).cause) == ([1024, 2], "memory")


@virtual
@pytest.mark.parametrize(("is_agent", "cause"), [(False, "memory"), (True, "")])
async def test_the_agent_is_not_held_back_by_the_pages_that_it_left_behind(is_agent, cause):
    node = await Measuring.begin("apply: observe")
    idle = node.run(await node.sharer("idle"), 0.004, cpuset_cpus="0")
    node.agent.containers[idle.id].own = is_agent
    hold(node, idle, 10, 40)
    await sleep(INTERVAL + 2)
    assert (node.measured(idle).remote_memory, node.measured(idle).cause) == (0.8, cause)
