"""The quality benchmark's optima agree with trying every possibility."""

import random
from dataclasses import replace
from itertools import combinations, permutations, product

import pytest

from tests.benchmarks.quality import rules
from tests.benchmarks.quality.distance import Distance, distance_of, nearest
from tests.benchmarks.quality.machines import synthetic
from tests.benchmarks.quality.memory import could_be_local
from tests.benchmarks.quality.model import MILLI, ContainerSpec, Rule
from tests.benchmarks.quality.weight import is_met, optimum, ties_among

FOUR_NODES = synthetic("four nodes", "sockets=2,nodes=2,cores=3,threads=1")
THREE_NODES = synthetic("three nodes", "nodes=3,cores=3,threads=1")


def splits(count, room):
    """Every way to take so many from the room of each node."""
    for amounts in product(*(range(most + 1) for most in room.values())):
        if sum(amounts) == count:
            yield {node: amount for node, amount in zip(room, amounts, strict=True) if amount}


def with_random_distances(hardware, rng):
    def change(node):
        distances = {other: 10 if other == node.id else rng.choice([12, 20]) for other in node.distances}
        return replace(node, distances=distances)

    return hardware.with_nodes(change)


def distance_by_matching(hardware, cpus, devices):
    """Cut the CPUs and what the devices are owed into equal parts, and try every pairing."""
    sources = [node for node, count in cpus.items() for _ in range(count * len(devices))]
    return min(
        Distance(
            sum(map(hardware.distance, sources, targets)),
            sum(not hardware.share_socket(*pair) for pair in zip(sources, targets, strict=True)),
        )
        for targets in set(permutations(devices * sum(cpus.values())))
    )


def tiny_arrival(seed):
    rng = random.Random(seed)
    hardware = with_random_distances(FOUR_NODES, rng)
    count, parts = rng.choice([(4, 1), (2, 2), (3, 2), (2, 3)])
    free = {node: rng.randint(1, 2) for node in rng.sample(range(4), 4 if count == 4 else 3)}
    return rng, hardware, free, count, tuple(rng.choices(range(4), k=parts))


@pytest.mark.parametrize("seed", range(20))
def test_the_least_distance_is_that_of_the_best_pairing(seed):
    _, hardware, free, count, devices = tiny_arrival(seed)
    every = [(distance_by_matching(hardware, cpus, devices), cpus) for cpus in splits(count, free)]
    best = nearest(hardware, free, count, devices)
    assert best.distance == min(distance for distance, _ in every)
    assert (best.distance, best.cpus) in every
    assert [(distance_of(hardware, cpus, devices), cpus) for _, cpus in every] == every


def test_too_few_free_cpus_have_no_least_distance():
    assert nearest(FOUR_NODES, {0: 1, 3: 2}, 4, (0,)) is None


@pytest.mark.parametrize("seed", range(20))
def test_memory_could_be_local_if_a_nearest_and_tightest_choice_has_room(seed):
    rng, hardware, free, count, devices = tiny_arrival(seed)
    devices = rng.choice([devices, ()])
    room = {node: rng.randint(0, 3) for node in range(4)}

    def rank(cpus):
        return distance_by_matching(hardware, cpus, devices) if devices else None, len(cpus)

    every = [(rank(cpus), sum(room[node] for node in cpus)) for cpus in splits(count, free)]
    most = max(amount for each, amount in every if each == min(every)[0])
    container = ContainerSpec("p", "c", count * MILLI, exclusive=True, devices=devices)
    assert could_be_local(hardware, free, container, [(most, room)])
    assert not could_be_local(hardware, free, container, [(most + 1, room)])


def most_weight_by_search(hardware, containers, fixed):
    """Exclusive containers take whole CPUs. One sharer, under one CPU, needs a CPU left in each node."""
    ties = ties_among(containers)
    [sharer] = [each for each in containers if not each.exclusive]
    homes = [set(home) for size in (1, 2, 3) for home in combinations(hardware.nodes, size)]

    def search(rest, room, domains):
        if not rest:
            left = {0} | {node for node, count in room.items() if count}  # the reserved CPU is shared
            for home in (home for home in homes if home <= left):
                yield sum(tie.weight for tie in ties if is_met(hardware, tie, domains | {sharer: home}))
            return
        for cpus in splits(rest[0].cpus, room):
            smaller = {node: count - cpus.get(node, 0) for node, count in room.items()}
            yield from search(rest[1:], smaller, domains | {rest[0]: set(cpus)})

    movable = [each for each in containers if each.exclusive and each not in fixed]
    room = hardware.by_node(hardware.grantable & ~sum(fixed.values()))
    return max(search(movable, room, {each: set(hardware.by_node(cpus)) for each, cpus in fixed.items()}))


@pytest.mark.parametrize("seed", range(40))
def test_the_most_weight_is_that_of_the_best_of_all_placements(seed):
    rng = random.Random(seed)
    sizes = rng.choice([(2, 4, 1), (2, 2, 2, 1), (1, 3, 3), (2, 4, 2), (1, 5, 1, 1)])
    containers = [ContainerSpec(f"p{n}", "c", size * MILLI, exclusive=True) for n, size in enumerate(sizes)]
    containers.append(ContainerSpec("sharer", "c", 500))
    for owner, target in rng.sample(list(combinations(containers, 2)), 6):
        owner.rules.append(Rule(target.id, rng.randint(1, 100), near=rng.random() < 0.6))
    fixed = {containers[0]: sum(1 << cpu for cpu in rng.sample(range(1, 9), sizes[0]))} if seed % 2 else {}
    best = optimum(THREE_NODES, containers, fixed)
    assert best.weight == most_weight_by_search(THREE_NODES, containers, fixed)
    assert best.weight == sum(
        x.weight for x in ties_among(containers) if is_met(THREE_NODES, x, best.domains)
    )


def test_two_enemies_can_both_lie_inside_a_partner_that_spans_two_nodes():
    db = ContainerSpec("db", "c", 4 * MILLI, exclusive=True)
    one = ContainerSpec("one", "c", 500, rules=[Rule(db.id, 1, near=True)])
    other = ContainerSpec("other", "c", 500, rules=[Rule(db.id, 2, near=True), Rule(one.id, 4, near=False)])
    assert optimum(THREE_NODES, [db, one, other], {}).weight == 7


def test_the_generated_rules_conflict():
    hardware, _, containers = rules.generate(synthetic("epyc", "sockets=2,nodes=2,cores=8,threads=2"), 0)
    assert 0 < optimum(hardware, containers, {}).weight < sum(tie.weight for tie in ties_among(containers))
