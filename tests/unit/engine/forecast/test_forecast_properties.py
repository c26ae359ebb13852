"""A copy must decide as the node does, a trial must leave no trace, and an outline must never be wrong."""

import os
import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import msgspec
import pytest

from agent.engine.forecast.snapshot import PodSnapshot
from agent.engine.node_copy import NodeCopy
from agent.engine.outcomes import Refused
from agent.workload.model import Container
from tests.support.node import GIB, Node, burstable, guaranteed, make_pod, placement, term
from tests.unit.engine.random_rules import REQUIRED, add_a_shape, random_rival, random_spec

SEEDS = int(os.environ.get("NEARFAR_SEEDS", 40))
MACHINES = (
    "sockets=2,nodes=2,cores=4,threads=2,memory=16Gi",
    "sockets=2,nodes=1,l3=2,cores=4,threads=2,memory=16Gi",
    "sockets=1,nodes=1,l3=4,cores=3,threads=1,memory=16Gi",
)
CONFIGS = (
    {},
    {"sharedLevel": "l3"},
    {"minSharedCPUs": "60%"},
    {"reserved": {"count": 3, "strict": True}, "preemption": False},
    {"zones": [{"cpus": "4-7", "taints": [{"key": "dedicated", "effect": "NoSchedule"}]}]},
)


def busy_node(rng):
    node = Node(rng.choice(MACHINES), **rng.choice(CONFIGS))
    simple = rng.random() < 0.5
    for number in range(rng.randint(2, 14)):
        spec = random_spec(rng, f"p{number}", plain=simple)
        if simple:
            spec.apart = spec.beside = None
        with suppress(Refused):
            (add_a_shape(rng, spec) if rng.random() < 0.15 else spec).add_to(node)
    node.remove(*[x for x in node.engine.ids() if rng.random() < 0.2])
    node.settle()
    return node


def usual_pod(rng, name):
    """Return the containers of a pod of the sorts that an outline can settle."""
    rules = {"within": rng.choice(["numa", "l3", "socket", "machine"])} if rng.random() < 0.8 else {}
    if rng.random() < 0.2:
        rules["podAntiAffinity"] = {REQUIRED: [term(rng.choice("abz"), "numa")]}
    sizes = {"main": guaranteed(rng.randint(1, 9))}
    if rng.random() < 0.3:
        rules["wholeCores"] = True
    elif rng.random() < 0.2:
        sizes = {"main": burstable(rng.randint(1, 12) / 2)}
    elif rng.random() < 0.3:
        rules["localMemory"] = True
        sizes = {"main": guaranteed(rng.randint(1, 6), rng.randint(1, 20) * GIB)}
    qos = sizes["main"][0]
    if rng.random() < 0.4:
        sizes["side"] = guaranteed(rng.choice([1, 2] if "wholeCores" in rules else [0.1, 1, 1.5]))
    init = {"init": guaranteed(rng.randint(1, 6))[1]} if rng.random() < 0.2 else {}
    staying = {key: size for key, (_, size) in rng.sample(list(sizes.items()), len(sizes))}
    info = {"priority": rng.choice([0, 0, 2]), "containers": staying, "init_containers": init}
    pod = make_pod(name, qos, placement(**rules) if rules else {}, app=rng.choice("abz"), **info)
    return [Container(f"{name}-{key}", key, pod, size) for key, size in (init | staying).items()]


def newcomers(rng, count):
    return [rng.choice([usual_pod, usual_pod, random_rival])(rng, f"new{n}") for n in range(count)]


def node_copy_of(engine):
    sent = msgspec.json.encode(engine.snapshot())
    node_copy = NodeCopy(engine.machine, engine.settings)
    node_copy.load((), msgspec.json.decode(sent, type=dict[str, PodSnapshot]), engine.budgets)
    return node_copy


def really(node, containers):
    """Create the containers on a copy of the node, and return the refusal."""
    engine = node.engine.copy()
    for each in containers:
        try:
            engine.create(each, node.now)
        except Refused as refusal:
            return f"{each.name}: {refusal}"
        if each.name in each.pod.info.init_containers:
            engine.remove(each.id)
    return None


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_node_copy_decides_as_its_node_does_and_trials_leave_no_trace(seed):
    rng = random.Random(seed)
    node = busy_node(rng)
    node_copy, before = node_copy_of(node.engine), node.engine.snapshot()
    assert node_copy.snapshot() == before
    for containers in newcomers(rng, 6):
        refusal = really(node, containers)
        assert node_copy.try_pod(containers).refusal == refusal
        assert node.engine.try_pod(containers).refusal == refusal
    assert node_copy.snapshot() == node.engine.snapshot() == before
    assert not node_copy.state.mark()
    assert node_copy.report().zones == node.engine.report().zones
    assert not node.engine.take_notices()


def test_an_outline_is_never_wrong_and_settles_many_pods():
    said = Counter()
    for seed in range(2 * SEEDS):
        rng = random.Random(seed)
        node = busy_node(rng)
        outline, empty = node_copy_of(node.engine).outline(), NodeCopy(node.machine, node.engine.settings)
        for containers in newcomers(rng, 10):
            needs, refusal = empty.needs_of(containers), node.engine.try_pod(containers).refusal
            is_hopeless = empty.try_pod(containers).refusal and not needs.may_gain_from_neighbours(outline)
            assert not (needs.is_sure(outline) and refusal), seed
            assert refusal or not (needs.lacks_room(outline) or is_hopeless), seed
            said.update(sure=needs.is_sure(outline), lacking=bool(needs.lacks_room(outline)), all=1)
    assert said["sure"] > said["all"] / 4
    assert said["lacking"] > said["all"] / 25


def test_a_snapshot_with_one_cpu_held_twice_is_rejected():
    node = Node()
    node.add("db", guaranteed(2))
    [pod] = node.engine.snapshot().values()
    with pytest.raises(ValueError, match="default/db/main has an impossible place"):
        NodeCopy(node.machine, node.engine.settings).load((), {"one": pod, "other": pod}, {})


def test_a_restart_of_a_container_does_not_change_the_snapshot():
    node = Node()
    node.add("web")
    before = node.engine.snapshot()
    node.create(replace(node.engine.state.containers["web"].spec, id="again"))
    assert node.engine.snapshot() == before
