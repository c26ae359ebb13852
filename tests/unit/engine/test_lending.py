"""BestEffort containers may also run on the exclusive CPUs of a container that lends them."""

import pytest

from tests.support.node import REQUIRED, Node, best_effort, burstable, cpus, guaranteed, placement, term
from topology.cpuset import members

LEND = {"nearfar/lend": "true"}
MACHINE = "sockets=2,nodes=1,cores=4,threads=2,memory=16Gi"
EVERY_CPU = set(range(16))


def with_sharers(machine=MACHINE, **config):
    node = Node(machine, **config)
    node.add("batch", best_effort(), app="batch")
    node.add("web", burstable())
    return node


def test_only_best_effort_containers_borrow_and_only_from_a_lender():
    node = with_sharers()
    lent, closed = node.add("api", guaranteed(2), LEND), node.add("db", guaranteed(2))
    assert node.exclusive("api") == lent
    assert node.cpus("batch") == node.add("later", best_effort()) == EVERY_CPU - closed
    assert node.cpus("web") == EVERY_CPU - closed - lent
    assert cpus(node.report("api").lent) == cpus(node.report("batch").borrowed) == lent
    assert node.report("db").lent == node.report("web").borrowed == node.report("api").borrowed == ""


def test_a_borrower_hears_when_a_lender_is_replaced_on_the_same_cpus():
    node = with_sharers()
    lent = node.add("api", guaranteed(2), LEND)
    node.engine.take_changes()
    node.remove("api")
    assert node.add("db", guaranteed(2)) == lent
    assert set(members(node.engine.take_changes()["batch"].cpus)) == EVERY_CPU - lent


def test_each_sharer_of_one_span_hears_of_its_own_cpus():
    node = with_sharers()
    node.add("api", guaranteed(2), LEND)
    node.engine.take_changes()
    node.add("db", guaranteed(2))
    assert node.engine.take_changes() == {x: node.engine.assignment(x) for x in ("batch", "web", "db")}


def test_the_loan_follows_a_resize():
    node = with_sharers()
    node.add("api", guaranteed(2), LEND)
    grown = node.resize("api", guaranteed(4))
    assert len(grown) == 4
    assert cpus(node.report("batch").borrowed) == grown


def test_a_policy_starts_and_ends_the_loan_and_moves_nobody():
    node = with_sharers()
    own = node.add("api", guaranteed(2))
    node.reconfigure(policies=[{"name": "lend", "select": {}, "preferences": {"lend": True}}])
    assert (node.cpus("api"), node.cpus("batch")) == (own, EVERY_CPU)
    node.reconfigure(policies=[])
    assert (node.cpus("api"), node.cpus("batch")) == (own, EVERY_CPU - own)


@pytest.mark.parametrize(
    ("size", "annotations"), [(1, placement(wholeCores=True)), (2, {"nearfar/hide-hyperthreads": "true"})]
)
def test_a_thread_that_is_held_idle_stays_idle(size, annotations):
    node = with_sharers()
    node.add("api", guaranteed(size), LEND | annotations)
    idle = cpus(node.report("api").parked)
    assert len(idle) == 1
    assert node.cpus("batch") == EVERY_CPU - idle


@pytest.mark.parametrize(
    ("annotations", "config", "warning"),
    [
        ({}, {"quiet": {"default": "processes"}}, "lend has no effect at the quiet level processes"),
        (placement(own="core"), {}, "lend has no effect with own: core"),
    ],
)
def test_to_be_alone_wins(annotations, config, warning):
    node = with_sharers(**config)
    own = node.add("api", guaranteed(2), LEND | annotations)
    assert node.cpus("batch") == EVERY_CPU - own
    assert warning in node.warnings("api")


def test_isolated_cpus_are_not_lent():
    node = with_sharers(f"{MACHINE},isolated=6-7")
    own = node.add("api", guaranteed(1), LEND)
    assert own < {6, 7}
    assert not own & node.cpus("batch")
    assert "lend has no effect on isolated CPUs" in node.warnings("api")


@pytest.mark.parametrize("level", ["core", "numa"])
def test_a_required_anti_affinity_keeps_a_borrower_away(level):
    node = with_sharers()
    own = node.add("api", guaranteed(2), LEND | placement(podAntiAffinity={REQUIRED: [term("batch", level)]}))
    assert not own & node.cpus("batch")
    assert own <= node.add("other", best_effort())


def test_a_borrower_stays_in_its_home():
    node = Node(MACHINE)
    near = node.add("near", guaranteed(2), LEND | placement(nodeName="numa/0"))
    node.add("far", guaranteed(2), LEND | placement(nodeName="numa/1"))
    node.add("batch", best_effort(), placement(nodeName="numa/0"))
    assert cpus(node.report("batch").borrowed) == near


def test_a_borrower_leaves_lent_cpus_that_lose_the_label_which_it_requires():
    node = Node(MACHINE, zones=[{"cpus": "8-15", "labels": {"tier": "gold"}}])
    lent = node.add("api", guaranteed(2), LEND | placement(nodeName="numa/1"))
    assert node.add("batch", best_effort(), placement(nodeSelector={"tier": "gold"})) == cpus("8-15")
    rest = cpus("8-15") - lent
    node.reconfigure(zones=[{"cpus": ",".join(map(str, rest)), "labels": {"tier": "gold"}}])
    assert node.cpus("batch") == rest


@pytest.mark.parametrize("with_record", [True, False])
@pytest.mark.parametrize("size", [2, 1.5])
@pytest.mark.parametrize("annotations", [{}, {"nearfar/hide-hyperthreads": "true"}])
@pytest.mark.parametrize("other", [0, 2])
def test_a_new_agent_moves_nobody(with_record, size, annotations, other):
    node = with_sharers()
    node.add("first", guaranteed(4))
    node.add("api", guaranteed(size), LEND | annotations)
    node.remove("first")
    if other:
        node.add("db", guaranteed(other))
    before = node.assignments()
    node.restart(with_record)
    assert node.assignments() == before
