"""Pages and pictures show the memory nodes that a container is near, and say if it is bound to them."""

import pytest

from agent.cli.pictures.pages import placement_picture
from agent.cli.views.explanation import explanation_lines
from agent.cli.views.page import Page
from tests.unit.cli.reading import page_of, words_of
from tests.unit.cli.reports import SMALL, container, explanation, owner, status
from tests.unit.cli.test_plan import MACHINE, pod
from topology.synthetic import synthetic_machine

TIERED = synthetic_machine("sockets=2,cores=4,threads=2,memory=16Gi,pmem=64Gi")
ONE_NODE = synthetic_machine("cores=8,threads=2,memory=16Gi")


@pytest.mark.parametrize(
    ("machine", "mems", "local", "cell", "words"),
    [
        pytest.param(SMALL, "0-3", "1", "1", "memory node 1", id="near"),
        pytest.param(SMALL, "1", "1", "1 (bound)", "bound to memory node 1", id="bound"),
        pytest.param(SMALL, "1", "", "1 (bound)", "bound to memory node 1", id="an older agent"),
        pytest.param(
            SMALL, "0-1", "1", "1 (bound to 0-1)", "memory node 1, bound to memory nodes 0-1", id="wider"
        ),
        pytest.param(SMALL, "0-3", "0-3", "0-3", "memory nodes 0-3", id="all nodes"),
        pytest.param(TIERED, "0-1", "0-1", "0-1", "memory nodes 0-1", id="all of its kind"),
        pytest.param(TIERED, "0-2", "0-2", "0-2 (bound)", "bound to memory nodes 0-2", id="some of one kind"),
        pytest.param(ONE_NODE, "0", "0", "0", "memory node 0", id="the only node"),
    ],
)
def test_each_view(machine, mems, local, cell, words):
    db = owner("a/b/db", "8-9", mems=mems, local_mems=local)
    web = container("a/c/web", "10-15", home="numa/1", mems=mems, local_mems=local)
    current = status(db, web, machine=machine)
    page = page_of(current)
    assert f"8-9   {cell:12}  a/b/db\n" in page
    assert f"In numa/1: CPUs 10-15; {words}\n" in page
    headline, *_ = explanation_lines(explanation(db), Page(100), machine)
    assert headline.plain == f"a/b/db runs on CPUs 8-9; {words}"
    picture = " ".join(words_of(placement_picture(current)))
    notes = (f"db ({words})", f"web (shared, CPUs 10-15; {words})")
    assert [note in picture for note in notes] == ["bound" in cell] * 2


def test_a_bound_container_is_not_listed_with_one_that_is_only_near():
    near, bound = (
        container(f"a/b/{name}", "8-15", home="numa/1", mems=mems, local_mems="1")
        for name, mems in (("near", "0-3"), ("bound", "1"))
    )
    page = page_of(status(near, bound))
    assert "; memory node 1\n    a/b/near\n" in page and "; bound to memory node 1\n    a/b/bound\n" in page


def test_explain_also_says_which_nodes_it_may_use():
    lines = explanation_lines(explanation(owner("a/b/db", "8-9", mems="0-3", local_mems="1")), Page(200))
    assert "may use memory nodes 0-3" in " ".join(each.plain for each in lines)


def test_explain_says_bound(nearfar, agent):
    agent.current = status(owner("a/b/db", "8-9", mems="1", local_mems="1"))
    assert nearfar("explain", "a/b/db").stdout.startswith("a/b/db runs on CPUs 8-9; bound to memory node 1\n")


@pytest.mark.parametrize("options", [(), ("--nodes", 1)])
def test_a_plan_explains_that_it_is_bound(nearfar, options):
    manifest = pod("db", 2, "{nodeName: numa/2, localMemory: true}")
    result = nearfar("plan", "--machine", MACHINE, *options, "--explain-only", "db", "-", input=manifest)
    assert "; bound to memory node 2\n" in result.stdout
