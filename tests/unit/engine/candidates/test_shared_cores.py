"""Two exclusive containers share a core only when whole cores are scarce, and both are told."""

import pytest

from agent.engine.outcomes import NoticeKind
from tests.support.node import MOVABLE, Node, guaranteed, placement

MACHINES = ["sockets=2,cores=16,threads=2", "sockets=2,nodes=4,l3=2,cores=4,threads=2", "cores=24,threads=4"]


def sharers(node):
    cores = {name: node.zones(name, "core") for name in node.assignments()}
    return {a for a in cores for b in cores if a != b and cores[a] & cores[b]}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("profile", ["spread", "pack"])
@pytest.mark.parametrize("sizes", [(1,), (3,), (1, 2, 5, 3)], ids=str)
def test_cores_are_shared_only_near_the_end_and_exactly_the_sharers_are_warned(machine, profile, sizes):
    node = Node(machine, defaultProfile=profile)
    total, cores = node.machine.cpus.bit_count(), node.machine.zones["core"]
    for index in range(total):
        size, held = sizes[index % len(sizes)], node.engine.state.capacity.held
        if held.bit_count() + size >= total:
            break
        whole = sum(x.cpus.bit_count() for x in cores if not x.cpus & (held | node.engine.reserved))
        node.add(f"c{index}", guaranteed(size), MOVABLE, owner="ReplicaSet/c")
        if whole >= total // 4:
            node.settle(60)
            assert not sharers(node)
    assert sharers(node) == {x for x in node.assignments() if "it shares a core" in node.warnings(x)} != set()


def test_both_hear_of_it_until_one_leaves():
    node = Node()
    for name in "ab":
        node.add(name, guaranteed(1), placement(nodeName="core/3"))
    node.settle()
    assert [(x.pod, x.reason) for x in node.said(NoticeKind.UNMET)] == [
        ("a", "it shares a core with the exclusive container default/b/main"),
        ("b", "it shares a core with the exclusive container default/a/main"),
    ]
    node.remove("a")
    assert not node.warnings("b")


@pytest.mark.parametrize("machine", ["cores=16,threads=2", "cores=2,threads=2"], ids=["plentiful", "scarce"])
def test_explain_claims_no_free_core_for_a_thread_beside_another(machine):
    node, words = Node(machine), []
    for name in "ab":
        node.add(name, guaranteed(1), placement(nodeName="core/1"))
        chosen = next(x for x in node.engine.explain("default", name, "main").candidates if x.chosen)
        words.append(chosen.meanings["wholeCores"])
    assert words == ["finds free cores for 100% of its CPUs", "shares 1 core with other exclusive containers"]
