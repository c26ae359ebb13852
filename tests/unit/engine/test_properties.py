"""Seeded random histories, judged by brute force and by invariants. NEARFAR_SEEDS runs more of them."""

import math
import os
import random
from contextlib import suppress
from dataclasses import replace
from itertools import combinations

import pytest

from agent.engine.outcomes import Found, Refused
from tests.support.node import GIB, LAB, WIDE, Node, burstable, cpus, guaranteed
from tests.unit.engine.random_rules import (
    Spec,
    add_a_shape,
    cover,
    domains,
    random_rival,
    random_spec,
    shape_allows,
)
from topology.cpuset import members

SEEDS = range(int(os.environ.get("NEARFAR_SEEDS", "40")))
ONCE_FAILED = (42, 44, 152, 225, 272, 275, 456, 472, 477, 548, 619, 656, 684, 728, 829, 896, 900, 5205)
ONCE_CYCLED = (30, 61, 148, 180, 184)
SMALL_MACHINES = (
    "sockets=2,nodes=2,cores=3",
    "sockets=2,l3=2,cores=1,threads=2",
    "nodes=3,cores=2,threads=2",
    "sockets=2,l3=2,cores=3",
)
RESERVED = {0}


def neighbours(node, specs, but=None):
    return [(spec, node.cpus(name)) for name, spec in specs.items() if name != but]


def homed_neighbours(node, specs, but=None):
    return [(spec, own) for spec, own in neighbours(node, specs, but) if node.engine.memos()[spec.name].home]


def check_exclusivity(node):
    assignments = node.assignments()
    for name, own in assignments.items():
        assert own.cpus and own.mems and not own.cpus & ~node.machine.cpus
        held = own.exclusive | own.parked
        assert not held & node.engine.reserved
        assert not [x for x, other in assignments.items() if x != name and (other.cpus | other.parked) & held]


def sharers_keep_enough(node, specs, taken, newcomer=None):
    """Each set of shared CPUs still holds the requests of those confined to it."""
    sharers = [
        (node.cpus(name), spec.count / 2 * (not spec.exclusive))
        for name, spec in specs.items()
        if not node.exclusive(name)
    ]
    sharers += [newcomer] if newcomer else []
    pool = cpus(node.engine.report().shared)
    for size in range(1, min(len(sharers), 3) + 1):
        for span in [pool, *(set().union(*(x for x, _ in some)) for some in combinations(sharers, size))]:
            if len(span - taken) < max(math.ceil(sum(request for own, request in sharers if own <= span)), 1):
                return False
    return True


def strands_a_neighbour(machine, before, after):
    """Whether a grant would take the last CPU that somebody's required partner has beside it."""

    def holds(population, index):
        spec, own = population[index]
        return spec.allows(machine, own, population[:index] + population[index + 1 :])

    return any(holds(before, index) and not holds(after, index) for index in range(len(before)))


def shape_would_do(node, specs, spec, chosen):
    """Judge a place for a container that has none yet."""
    state, cores = node.engine.state, domains(node.machine, "core")
    if spec.whole_cores and not spec.one_thread and sum(len(x & chosen) % len(x) > 0 for x in cores) > 1:
        # It would hold more threads idle than the rest of one core.
        return False
    nodes = [x.id for x in node.machine.nodes.values() if chosen & set(members(x.cpus))]
    if sum(map(state.memory.free, nodes)) < spec.local_gib * GIB:
        return False
    homed = homed_neighbours(node, specs)
    # Shared containers leave the zone that it owns, if they can spare it.
    others = [
        (x, own - cover(node.machine, spec.own, chosen) if spec.own and not x.exclusive else own)
        for x, own in homed
    ]
    return shape_allows(replace(spec, spread=None), node.machine, chosen, others, RESERVED) and shape_allows(
        Spec("", spec.app, 0, False, not_in=spec.not_in, spread=spec.spread),
        node.machine,
        chosen,
        homed,
        RESERVED,
    )


def some_set_would_do(node, specs, spec):
    """Search every set of free CPUs for one that meets all hard rules and disturbs nobody."""
    machine, others = node.machine, neighbours(node, specs)
    pool = cpus(node.engine.report().shared)
    size = spec.count if spec.exclusive else max(math.ceil(spec.count / 2), 1)
    for chosen in map(set, combinations(sorted(pool - RESERVED if spec.exclusive else pool), size)):
        taken = (cover(machine, "core", chosen) if spec.whole_cores else chosen) if spec.exclusive else set()
        taken |= cover(machine, spec.own, taken) if spec.own else set()
        if not taken <= pool - RESERVED or (spec.is_shaped and not shape_would_do(node, specs, spec, chosen)):
            continue
        after = [(other, theirs - taken) for other, theirs in others]
        plain = type(spec)(**{**vars(spec), "whole_cores": False})
        repelled = any(
            other.apart and other.apart[0] == spec.app and cover(machine, other.apart[1], theirs) & chosen
            for other, theirs in others
        )
        newcomer = None if spec.exclusive else (chosen, spec.count / 2)
        if (
            not repelled
            and not strands_a_neighbour(machine, others, after)
            and plain.allows(machine, chosen, others)
            and plain.allows(machine, chosen, after)
            and sharers_keep_enough(node, specs, taken, newcomer)
        ):
            return chosen
    return None


@pytest.mark.parametrize("seed", sorted({*SEEDS, 26, 146, 164, 976, 1844, 2650}))
def test_against_brute_force(seed):
    rng = random.Random(seed)
    node = Node(rng.choice(SMALL_MACHINES), defaultProfile=rng.choice(["spread", "pack"]))
    specs, deserted = {}, set()
    for index in range(14):
        if specs and rng.random() < 0.3:
            gone = specs.pop(rng.choice(sorted(specs)))
            node.remove(gone.name)
            node.settle()
            deserted |= {name for name, spec in specs.items() if spec.beside and spec.beside[0] == gone.app}
        spec = random_spec(rng, f"p{index}")
        possible, before = some_set_would_do(node, specs, spec), node.assignments()
        try:
            spec.add_to(node)
        except Refused as refused:
            assert possible is None, f"{spec} was refused ({refused}), though {possible} would do"
            assert node.assignments() == before
        else:
            specs[spec.name] = spec
            if spec.exclusive and spec.is_bound(node.machine):
                assert len(node.exclusive(spec.name)) == spec.count
            # The first of a group owes nothing to those that come later, wherever their rules put them.
            deserted |= {
                name for name, other in specs.items()
                if other.beside and other.beside[0] == other.app == spec.app and other is not spec
                and sum(x.app == other.app for x in specs.values()) == 2
            }  # fmt: skip
        node.settle(rng.choice([0, 100]))
        check_exclusivity(node)
        for name, spec in specs.items():
            assert "too few for its request" not in node.warnings(name)
            holds = spec.allows(node.machine, node.cpus(name), neighbours(node, specs, but=name))
            assert holds or name in deserted, f"{spec} is broken on {node.cpus(name)}"
            assert holds != ("in violation" in node.warnings(name))


@pytest.mark.parametrize("seed", sorted({*SEEDS, 9, 170, 253}))
def test_shapes_against_brute_force_and_through_a_restart(seed):
    rng = random.Random(seed)
    node = Node(rng.choice(SMALL_MACHINES) + ",memory=4Gi", trustedNamespaces=["*"])
    specs = {}
    for index in range(12):
        if specs and rng.random() < 0.3:
            node.remove(specs.pop(rng.choice(sorted(specs))).name)
            node.settle()
        spec = random_spec(rng, f"p{index}")
        spec = add_a_shape(rng, spec) if rng.random() < 0.7 else spec
        possible, before = some_set_would_do(node, specs, spec), homed_neighbours(node, specs)
        try:
            own = spec.add_to(node)
        except Refused as refused:
            assert possible is None, f"{spec} was refused ({refused}), though {possible} would do"
            continue
        specs[spec.name] = spec
        assert "in violation" not in node.warnings(spec.name)
        # It may have taken a neighbour's last CPU in a zone, or have moved a neighbour away.
        moments = (before, homed_neighbours(node, specs, but=spec.name))
        assert any(shape_allows(spec, node.machine, own, x, RESERVED, placed=True) for x in moments), (
            f"{spec} on {own}"
        )
        node.settle(rng.choice([0, 100]))
        check_exclusivity(node)
        for name, each in specs.items():
            others = neighbours(node, specs, but=name)
            assert shape_allows(replace(each, spread=None), node.machine, node.cpus(name), others, RESERVED)
            assert not each.local_gib or node.mems(name) == node.zones(name)
    held = {name: x for name, x in node.assignments().items() if x.exclusive}
    node.restart(with_record=rng.random() < 0.5)
    assert held.items() <= node.assignments().items()


def random_event(rng, node, specs, base, index):
    roll = rng.random()
    if roll < 0.5 or not specs:
        spec = random_spec(rng, f"p{index % 12}", plain=False)
        if spec.name not in specs:
            try:
                spec.add_to(node)
                specs[spec.name] = spec
            except Refused:
                pass
    elif roll < 0.7:
        name = specs.pop(rng.choice(sorted(specs))).name
        node.engine.remove_pod(f"sandbox-{name}", f"uid-{name}")
    elif roll < 0.78:
        spec = specs[rng.choice(sorted(specs))]
        spec.count = rng.randint(1, 4)
        node.resize(
            spec.name, guaranteed(spec.count + spec.fraction) if spec.exclusive else burstable(spec.count / 2)
        )
    elif roll < 0.86:
        offline = ",".join(map(str, sorted(rng.sample(range(16), rng.randint(0, 5)))))
        node.reconfigure(f"{base},offline={offline}" if offline else base)
    elif roll < 0.93:
        effect = rng.choice(["NoSchedule", "PreferNoSchedule", "NoExecute"])
        zones = [{"zone": f"numa/{rng.randrange(4)}", "taints": [{"key": "k", "effect": effect}]}]
        reserved = {"count": rng.randint(1, 2), "strict": rng.random() < 0.3}
        node.reconfigure(
            zones=zones[: rng.randrange(2)], reserved=reserved, sharedLevel=rng.choice(["machine", "numa"])
        )
    else:
        node.restart(with_record=rng.random() < 0.5)


@pytest.mark.parametrize("seed", sorted({*SEEDS, *ONCE_FAILED}))
def test_invariants_hold_through_every_event_and_moves_stop(seed):
    rng = random.Random(seed)
    base = rng.choice(["sockets=2,nodes=2,cores=2,threads=2", "nodes=2,l3=2,cores=4,isolated=14-15"])
    node, specs, told = Node(base), {}, {}
    for index in range(40):
        random_event(rng, node, specs, base, index)
        if rng.random() < 0.5:
            node.settle(rng.choice([0, 40]))
        check_exclusivity(node)
        # A writer that hears only of changes ends up with the whole truth.
        told = {name: x for name, x in (told | node.engine.take_changes()).items() if name in specs}
        assert told == node.assignments()
        for name, spec in specs.items():
            holds = spec.allows(node.machine, node.cpus(name), neighbours(node, specs, but=name))
            assert holds or "in violation" in node.warnings(name), f"{spec} is broken unreported"
            complete = len(node.exclusive(name)) == spec.count * spec.exclusive
            assert complete or "waits for" in node.warnings(name)
    node.settle(86_400)
    assert node.rebalancer.next_due() is None
    settled = {name: assignment[:2] for name, assignment in node.assignments().items()}
    valid = not any("in violation" in node.warnings(name) for name in specs)
    node.restart()
    assert not valid or {name: assignment[:2] for name, assignment in node.assignments().items()} == settled
    for name in specs:
        node.engine.remove_pod(f"sandbox-{name}", f"uid-{name}")
    state = node.engine.state
    assert not (
        state.containers or state.by_span or state.by_zone or state.capacity.held or state.capacity.requests
    )
    assert not any(state.memory.totals(1 << x)[1] for x in members(state.memory.nodes))


@pytest.mark.parametrize("seed", sorted({*SEEDS, *ONCE_CYCLED}))
def test_moves_stop_after_every_event_among_rival_tenants(seed):
    """Any later event may end a cycle by chance, so rest is demanded after each one."""
    rng = random.Random(seed)
    repair = {"includeIgnored": rng.random() < 0.3}
    config = {"rebalancer": {"strategies": {"antiAffinity": repair, "nodeAffinity": repair}}}
    node = Node(rng.choice([LAB, LAB, WIDE, "sockets=2,l3=2,cores=3"]), **config)
    for index in range(14):
        for container in random_rival(rng, f"p{index}"):
            with suppress(Refused):
                node.create(container)
        roll = rng.random()
        if roll < 0.1:
            node.engine.synchronize(
                [Found(node.engine.state.containers[x].spec, 0, 0, None) for x in node.engine.ids()], node.now
            )
        elif roll < 0.25:
            taint = {"key": "k", "effect": rng.choice(["NoExecute", "NoSchedule", "PreferNoSchedule"])}
            node.reconfigure(
                zones=[{"zone": f"socket/{rng.randrange(2)}", "taints": [taint]}][: rng.randrange(2)],
                **config,
            )
        elif roll < 0.4 and node.engine.ids():
            node.remove(rng.choice(node.engine.ids()))
        node.settle(1200)
        assert node.rebalancer.next_due() is None, node.notices[-6:]
        check_exclusivity(node)
