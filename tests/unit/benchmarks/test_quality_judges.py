"""The quality benchmark's judges tell a bad placement from a good one."""

from dataclasses import replace

import pytest

from agent.config.model import Devices
from tests.benchmarks.quality import arrivals, devices, fragmentation, memory
from tests.benchmarks.quality.machines import synthetic
from tests.benchmarks.quality.model import GIB, HUGE_PAGE, MILLI, ContainerSpec, PodSpec, Rule
from tests.benchmarks.quality.playback import Placed
from tests.benchmarks.quality.players import Cpuset, NearfarPlayer
from tests.benchmarks.quality.table import Share
from tests.benchmarks.quality.weight import domains_used, is_met, ties_among
from topology.cpuset import parse_list

# Nodes 0-3, 4-7, 8-11 and 12-15, two to a socket. Nodes 1 and 2 have four huge pages each.
HARDWARE = synthetic("four nodes", "sockets=2,nodes=2,cores=4,threads=1,memory=16Gi").with_nodes(
    lambda node: replace(node, hugepages={HUGE_PAGE: 4 * HUGE_PAGE} if node.id in (1, 2) else {})
)


def exclusive(name, cpus, **fields):
    return ContainerSpec(name, "main", cpus * MILLI, exclusive=True, **fields)


def cpuset(cpus, mems="0-3"):
    return Cpuset(parse_list(cpus), parse_list(mems))


def arrival(container, got, others=()):
    return Placed(PodSpec([container]), container, dict(others), dict(others) | {container: got})


def kinds_of_miss(judge, placed):
    return [miss.partition(":")[0] for miss in judge.misses(placed)]


@pytest.mark.parametrize(
    ("count", "nodes", "got", "misses"),
    [
        pytest.param(4, (2,), cpuset("8-11"), [], id="on its node"),
        pytest.param(4, (2,), cpuset("12-15"), ["distance"], id="next to a free node"),
        pytest.param(6, (2,), cpuset("8-13"), [], id="overflows in the socket"),
        pytest.param(6, (2,), cpuset("6-11"), ["distance"], id="overflows across sockets"),
        pytest.param(6, (2,), cpuset("10-15"), ["distance"], id="leaves some of its node"),
        pytest.param(4, (1,), cpuset("1-2,6-7"), [], id="its node is partly taken"),
        pytest.param(4, (1,), cpuset("4-7"), ["distance"], id="on another's CPUs"),
        pytest.param(4, (1, 2), cpuset("6-9"), [], id="in proportion"),
        pytest.param(4, (1, 2), cpuset("8-11"), ["distance"], id="all at one of two devices"),
        pytest.param(4, (1, 2), cpuset("6-9", "2"), ["mems"], id="no memory at one device"),
        pytest.param(2, (2,), cpuset("8-11"), ["distance"], id="waits on shared CPUs"),
    ],
)
def test_distance_to_devices(count, nodes, got, misses):
    judge = devices.Judge(HARDWARE)
    placed = arrival(exclusive("new", count, devices=nodes), got, {exclusive("old", 2): cpuset("4-5")})
    assert kinds_of_miss(judge, placed) == misses
    assert judge.score.nearest == Share("distance" not in misses, 1)


@pytest.mark.parametrize(("weight", "judged"), [(1, 1), (100, 0)])
def test_only_an_anti_affinity_that_outweighs_the_device_excuses_distance(weight, judged):
    judge, old = devices.Judge(HARDWARE), exclusive("old", 2)
    new = exclusive("new", 2, devices=(1,), rules=[Rule(old.id, weight, near=False)])
    assert len(kinds_of_miss(judge, arrival(new, cpuset("1-2"), {old: cpuset("4-5")}))) == judged
    assert judge.score.nearest == Share(0, judged)


@pytest.mark.parametrize(
    ("nodes", "got", "misses", "local"),
    [
        pytest.param((), cpuset("8-9", "2"), [], Share(1, 1), id="at the pool with room"),
        pytest.param((), cpuset("6-7", "1-2"), ["remote"], Share(0, 1), id="at the pool that is used up"),
        pytest.param((), cpuset("12-13", "2-3"), ["remote"], Share(0, 1), id="at no pool"),
        pytest.param((), cpuset("6-7", "1"), ["no huge pages", "remote"], Share(0, 1), id="cut off"),
        pytest.param((3,), cpuset("12-13", "2-3"), [], Share(0, 0), id="its device is at no pool"),
    ],
)
def test_huge_pages(nodes, got, misses, local):
    judge, old = memory.Judge(HARDWARE), exclusive("old", 2, huge_pages=3 * HUGE_PAGE)
    assert kinds_of_miss(judge, arrival(old, cpuset("4-5", "1"))) == []
    judge.score = memory.Score()
    new = exclusive("new", 2, huge_pages=2 * HUGE_PAGE, devices=nodes)
    assert kinds_of_miss(judge, arrival(new, got, {old: cpuset("4-5", "1")})) == misses
    assert judge.score.pages == local


@pytest.mark.parametrize(
    ("got", "old_runs", "misses"),
    [
        pytest.param(cpuset("1-2", "0"), True, [], id="on a node with room"),
        pytest.param(cpuset("1-2", "1"), True, ["remote"], id="its own node is closed"),
        pytest.param(cpuset("14-15", "2-3"), True, ["remote"], id="on a full node"),
        pytest.param(cpuset("14-15", "2-3"), False, [], id="on a node that was freed"),
    ],
)
def test_ordinary_memory(got, old_runs, misses):
    judge, old = memory.Judge(HARDWARE), exclusive("old", 2, memory=10 * GIB)
    assert kinds_of_miss(judge, arrival(old, cpuset("12-13", "3"))) == []
    others = {old: cpuset("12-13", "3")} if old_runs else {}
    assert kinds_of_miss(judge, arrival(exclusive("new", 2, memory=10 * GIB), got, others)) == misses


@pytest.mark.parametrize(
    ("near", "count", "large", "small", "met"),
    [
        pytest.param(True, 2, "4-5", "6-7", True, id="one node"),
        pytest.param(True, 2, "4-5", "8-11", False, id="two nodes"),
        pytest.param(True, 2, "4-5", "0-3,6-15", False, id="the sharer floats"),
        pytest.param(True, 6, "4-9", "10-11", True, id="inside a wide partner"),
        pytest.param(True, 6, "3-8", "10-11", False, id="the partner is wider than it needs"),
        pytest.param(True, 2, "4-5", "6", False, id="the sharer is below its limit"),
        pytest.param(False, 2, "4-5", "8-11", True, id="apart"),
        pytest.param(False, 6, "4-9", "10-15", False, id="one node in common"),
        pytest.param(False, 2, "", "8-11", False, id="apart by being refused"),
    ],
)
def test_a_rule_is_met(near, count, large, small, met):
    db = exclusive("db", count)
    sharer = ContainerSpec("pool", "main", 1500, rules=[Rule(db.id, 1, near)])
    [tie] = ties_among([db, sharer])
    assert is_met(HARDWARE, tie, domains_used(HARDWARE, {db: cpuset(large), sharer: cpuset(small)})) == met


# Each core's two threads have adjacent numbers.
CHURNED = synthetic("churned", fragmentation.MACHINE)


@pytest.mark.parametrize(
    ("cpus", "compact", "whole"),
    [("8-15", True, True), ("12-19", False, True), ("11-18", False, False)],
)
def test_a_large_grant(cpus, compact, whole):
    score = fragmentation.Score(CHURNED)
    miss = score.judge_grant(arrival(exclusive("new", 8), cpuset(cpus)))
    assert (score.caches, score.cores, miss is None) == (
        Share(compact, 1),
        Share(whole, 1),
        compact and whole,
    )


@pytest.mark.parametrize(("second", "gap", "spread"), [("64-67", 0, 1), ("8-11", 8 / 64, 0)])
def test_balance_and_spread(second, gap, spread):
    score = fragmentation.Score(CHURNED)
    cpusets = {exclusive("a", 4): cpuset("4-7"), exclusive("b", 4): cpuset(second)}
    score.judge_balance(cpusets, dict.fromkeys(cpusets, "web"))
    assert (score.imbalance.hits, score.replica_nodes.hits, score.replica_sockets.hits) == (
        gap,
        spread,
        spread,
    )


async def test_an_engine_that_ignores_devices_misses_more():
    players, misses = [NearfarPlayer(), NearfarPlayer("blind", devices=Devices(weight=0))], []
    await arrivals.report("devices", devices, players, [CHURNED], range(1), misses.append)
    counts = [sum(x.startswith(name) and "distance:" in x for x in misses) for name in ("nearfar", "blind")]
    assert counts[0] < counts[1]
