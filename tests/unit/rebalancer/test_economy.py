"""What keeps the rebalancer out of the way: it can be interrupted, and does not search in vain twice."""

from itertools import count

import pytest

from agent.engine.placing import joint_search
from agent.rebalancer.strategies import rule_weight
from tests.benchmarks.quality import planted
from tests.support.node import LAB, Node, burstable, guaranteed, near, placement


def assignments(run):
    return {name: run.engine.assignment(name) for name in run.members}


@pytest.mark.parametrize("patience", [0, 3])
def test_an_interrupted_search_leaves_no_trace_and_is_taken_up_again(patience):
    calm, hurried = (planted.Run().fill(0, rebalancing=False) for _ in range(2))
    at_first = assignments(calm)
    calm.rebalancer.settle(0, until=0)
    while True:
        asked = count()
        hurried.rebalancer.step(0, lambda asked=asked: next(asked) >= patience)
        assert hurried.engine.state.mark() == 0
        if not hurried.rebalancer.step(0):
            break
    assert assignments(hurried) == assignments(calm) != at_first


def pair_kept_from_its_database():
    """Two sharers that are tied more strongly to each other than to a database whose node is full."""
    node = Node(LAB)
    node.add("db", guaranteed(2), placement(nodeName="numa/2"))
    node.add("neighbour", guaranteed(2), placement(nodeName="numa/2"))
    node.add("cache", burstable(1), near(db=5))
    node.add("web", burstable(1), near(cache=50))
    node.settle()
    assert node.zones("cache") == node.zones("web") != {2}
    return node


def test_a_group_that_found_no_place_searches_again_only_when_it_may_find_one(monkeypatch):
    node = pair_kept_from_its_database()
    groups, rearrange = [], rule_weight._rearrange

    def noted(others, *arguments, **options):
        groups.extend(others)
        return rearrange(others, *arguments, **options)

    monkeypatch.setattr(rule_weight, "_rearrange", noted)
    node.add("stranger")
    assert (node.settle(), groups) == ([], [])
    node.remove("neighbour")
    assert sorted(move.pod for move in node.settle()) == ["cache", "web"]
    assert node.zones("cache") == node.zones("web") == {2}


@pytest.mark.parametrize("seed", [0, 1])
def test_pruning_drops_no_single_move(seed, monkeypatch):
    def best_moves():
        state = planted.Run().fill(seed, rebalancing=False).engine.state
        found = {}
        for name, resident in state.containers.items():
            better = joint_search.JointSearch(state, [resident], effort=1).best(
                below=joint_search.cost_of(state, resident)[:3]
            )
            found[name] = better and better[resident].footprint
        return found

    pruned = best_moves()
    monkeypatch.setattr(joint_search.JointSearch, "_worst_loss", lambda *_: None)
    assert pruned == best_moves()
    assert any(pruned.values())
