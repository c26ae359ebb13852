"""A hard rule is one class and one line in the registry."""

import pkgutil

import pytest

from agent.engine import engine
from agent.engine.constraints import hard
from agent.engine.constraints.base import Constraint
from agent.engine.constraints.registry import CONSTRAINTS
from tests.support.node import MOVABLE, Node, cpus, guaranteed
from topology.cpuset import parse_list

UPPER = parse_list("24-31")


class UpperCpus(Constraint):
    name = "upperCpus"

    def applies(self, layout, container):
        return container.spec.pod.name.startswith("upper")

    def restrict(self, state, container, allowed):
        allowed.exclude(~UPPER, "are not upper CPUs")

    def holds(self, state, container, cpus):
        return not cpus & ~UPPER


@pytest.fixture
def register(monkeypatch):
    return lambda: monkeypatch.setattr(engine, "CONSTRAINTS", (*CONSTRAINTS, UpperCpus()))


def test_a_new_rule_places_reports_and_refuses(register):
    register()
    node = Node()
    assert node.add("upper-1", guaranteed(6)) <= cpus("24-31")
    assert [(x.rule, x.met) for x in node.engine.report().containers[0].rules] == [
        ("upperCpus, required", True)
    ]
    assert "3 are not upper CPUs" in node.refusal("upper-2", guaranteed(6))
    assert not node.add("other", guaranteed(6)) & cpus("24-31")


def test_a_new_rule_is_repaired_on_a_container_that_ran_without_it(register):
    node = Node()
    assert not node.add("upper", guaranteed(2), MOVABLE, app="a") <= cpus("24-31")
    register()
    node.restart(with_record=False)
    assert node.engine.report().containers[0].warnings == (
        "in violation: upperCpus, required (nearfar/placement)",
    )
    node.settle()
    assert node.cpus("upper") <= cpus("24-31")


def test_every_rule_file_is_registered():
    registered = {type(constraint).__module__ for constraint in CONSTRAINTS}
    files = pkgutil.walk_packages(hard.__path__, f"{hard.__name__}.")
    assert registered == {x.name for x in files if not x.ispkg}
