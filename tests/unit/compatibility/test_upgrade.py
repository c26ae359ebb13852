"""The agent takes over nodes that a release placed, and moves nobody, however it would place them itself."""

import json
import re

import pytest

from tests.unit.compatibility.node import new_node
from tests.unit.compatibility.populations import POPULATIONS, pod
from tests.unit.compatibility.record import RELEASES
from tests.unit.compatibility.snapshot import lay_out, placements, populate
from topology.cpuset import members, parse_list
from topology.machine import Level
from topology.synthetic import synthetic_machine

SNAPSHOTS = {
    f"{path.parents[1].name}-{path.stem}": json.loads(path.read_bytes())
    for path in sorted(RELEASES.glob("*/nodes/*.json"))
}
each_node = pytest.mark.parametrize("snapshot", SNAPSHOTS.values(), ids=SNAPSHOTS)


async def changes_after_upgrade(snapshot, *, with_record, config=None, starts=1):
    """Return what differs for each container, in the agent's word, the cgroups or the runtime's spec."""
    async with new_node(snapshot["machine"], config or snapshot["config"]) as node:
        lay_out(snapshot, node, with_record=with_record)
        moves = []
        for _ in range(starts):
            async with node.agent():
                # The second round starts from whatever the first one has left.
                await node.settled_status()
                status = await node.settled_status()
            moves += status["moves"]
        assert status["agent"]["apply"] == "cgroup"
        before = _by_container(snapshot, snapshot["placements"], snapshot["cgroups"])
        after = _by_container(snapshot, placements(status), node.cgroups())
        changes = {
            id: {key: (value, after[id][key]) for key, value in facts.items() if after[id][key] != value}
            for id, facts in before.items()
        }
        for update in node.runtime.updates:
            sent = update.linux.resources.cpu
            for key, value in (("cpuset.cpus", sent.cpus), ("cpuset.mems", sent.mems)):
                if value not in ("", held := before[update.container_id][key]):
                    changes[update.container_id][f"{key} sent to the runtime"] = (held, value)
        return {id: changed for id, changed in changes.items() if changed}, moves


def _by_container(snapshot, placed, cgroups):
    facts = {}
    for id, container in snapshot["containers"].items():
        path = container["linux"]["cgroupsPath"].lstrip("/")
        facts[id] = (
            placed[id] | cgroups[path] | {"pod's cpu.max": cgroups[path.rpartition("/")[0]]["cpu.max"]}
        )
    return facts


@each_node
async def test_with_the_record_nothing_changes(snapshot):
    """The second start reads the record that the new agent wrote."""
    assert await changes_after_upgrade(snapshot, with_record=True, starts=2) == ({}, [])


@each_node
async def test_without_the_record_no_exclusive_container_changes_and_all_keep_their_memory_nodes(snapshot):
    changes, _ = await changes_after_upgrade(snapshot, with_record=False)
    placed = snapshot["placements"]
    assert {id: changed for id, changed in changes.items() if placed[id]["exclusive"]} == {}
    assert {id: changed for id, changed in changes.items() if any("mems" in key for key in changed)} == {}


def _use_memory(snapshot, node):
    """Each container has half of its limit on its nodes, and each node has a fifth of its memory left."""
    for id, container in snapshot["containers"].items():
        limit = int(container["linux"]["resources"].get("memory", {}).get("limit", {}).get("value", 0))
        nodes = list(members(parse_list(snapshot["placements"][id]["mems"])))
        pages = " ".join(f"N{each}={limit // 2 // len(nodes)}" for each in nodes)
        cgroup = node.cgroup_root / container["linux"]["cgroupsPath"].lstrip("/")
        (cgroup / "memory.numa_stat").write_text(f"anon {pages}\n")
    for path in node.folder.glob("sys/devices/system/node/node*/meminfo"):
        text = path.read_text()
        total = int(re.search(r"MemTotal: +(\d+)", text)[1])
        path.write_text(re.sub(r"MemFree: +\d+", f"MemFree: {total // 5}", text))


@pytest.mark.parametrize("name", ["memory", "homes"])
@pytest.mark.parametrize("with_record", [True, False])
async def test_on_a_busy_node_memory_nodes_outlast_the_upgrade_and_a_passing_neighbour(name, with_record):
    snapshot = SNAPSHOTS[f"2b3638e-{name}"]
    sandbox, (neighbour,) = pod("neighbour", 2, hugepages=0)
    async with new_node(snapshot["machine"], snapshot["config"]) as node:
        lay_out(snapshot, node, with_record=with_record)
        _use_memory(snapshot, node)
        async with node.agent():
            seen = [await node.settled_status()]
            await node.launch(sandbox, neighbour)
            seen.append(await node.settled_status())
            await node.runtime.remove_pod(sandbox)
            seen.append(await node.settled_status())
    before = {id: each["mems"] for id, each in snapshot["placements"].items()}
    assert [{id: placements(status)[id]["mems"] for id in before} for status in seen] == [before] * 3


@pytest.mark.parametrize("name", ["memory", "homes"])
async def test_memory_pin_places_new_containers_as_the_release_that_always_bound_them(name):
    snapshot = SNAPSHOTS[f"2b3638e-{name}"]
    async with new_node(snapshot["machine"], snapshot["config"] | {"memory": {"pin": True}}) as node:
        status = await populate(node, POPULATIONS[name].steps)
        replayed = _by_container(snapshot, placements(status), node.cgroups())
    assert replayed == _by_container(snapshot, snapshot["placements"], snapshot["cgroups"])


async def test_a_move_would_be_seen():
    snapshot = SNAPSHOTS["41462f6-fragmented"]
    taken = snapshot["placements"]["odd-app"]["exclusive"]
    changes, _ = await changes_after_upgrade(snapshot, with_record=True, config={"reserved": {"cpus": taken}})
    assert changes["odd-app"]["exclusive"][0] == changes["odd-app"]["cpuset.cpus"][0] == taken


async def test_release_puts_back_the_quotas_that_the_earlier_agent_lifted():
    snapshot = SNAPSHOTS["41462f6-rules-and-devices"]
    lifted = {
        path.lstrip("/"): "{} {}".format(*quota) for path, quota in snapshot["record"]["quotas"].items()
    }
    assert {snapshot["cgroups"][path]["cpu.max"] for path in lifted} == {"max 100000"}
    async with new_node(snapshot["machine"], snapshot["config"]) as node:
        lay_out(snapshot, node, with_record=True)
        async with node.agent():
            await node.settled_status()
            _, answer = await node.request("POST", "/v1/release")
        assert json.loads(answer)["warnings"] == []
        assert {path: held["cpu.max"] for path, held in node.cgroups().items() if path in lifted} == lifted


def test_the_recordings_hold_each_kind_of_placement():
    placed = [each for snapshot in SNAPSHOTS.values() for each in snapshot["placements"].values()]
    assert {each["mode"] for each in placed} >= {"exclusive", "mixed", "shared", "reserved", "waiting"}
    assert {each["home"] == "machine" for each in placed if each["mode"] == "shared"} == {True, False}
    assert any(each["parked"] for each in placed)


def test_the_recordings_hold_placements_that_could_be_improved():
    snapshot = SNAPSHOTS["41462f6-fragmented"]
    zones = synthetic_machine(snapshot["machine"]).zones
    across = parse_list(snapshot["placements"]["across-app"]["exclusive"])
    assert all(socket.cpus & across for socket in zones[Level.SOCKET])
    # It shares the reserved CPU's core.
    assert zones[Level.CORE][0].cpus & across


def test_the_recordings_hold_each_kind_of_container_on_some_memory_nodes_only():
    snapshot = SNAPSHOTS["2b3638e-memory"]
    every = parse_list(snapshot["placements"]["web-app"]["mems"])
    narrow = {id: each for id, each in snapshot["placements"].items() if every & ~parse_list(each["mems"])}
    assert {each["mode"] for each in narrow.values()} == {"exclusive", "mixed", "shared"}
    assert {"router-app", "tables-app"} <= narrow.keys(), "these have huge pages"


def test_the_recordings_hold_containers_that_share_a_core():
    snapshot = SNAPSHOTS["2b3638e-shared-cores"]
    cores = synthetic_machine(snapshot["machine"]).zones[Level.CORE]
    for pair in (("small0-app", "small2-app"), ("movable1-app", "small5-app")):
        one, other = (parse_list(snapshot["placements"][id]["exclusive"]) for id in pair)
        assert one | other in {core.cpus for core in cores}
