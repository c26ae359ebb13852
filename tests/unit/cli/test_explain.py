import json

import pytest

from agent.cli.views.explanation import explanation_lines
from agent.cli.views.page import Page
from agent.engine.report import CandidateReport, QuietReport
from tests.unit.cli.reports import container, explanation, owner, rule, status

DB = owner("shop/db/postgres", "2-3", home="numa/0", mems="0", priority=7)


def drawn(explained, width=80):
    return "\n".join(text.plain for text in explanation_lines(explained, Page(width)))


def scored(zone, affinity, load, chosen=False):
    """One score has no meaning, as from an older agent."""
    scores = {"affinity": affinity, "devices": 0, "fewestCaches": 4000, "leastRequested": load}
    meanings = {"affinity": f"meets rule weight {affinity}", "fewestCaches": "fits in 1 L3 cache"}
    return CandidateReport(zone, chosen, None, scores, meanings)


def test_scores_refusals_and_rules():
    candidates = (
        scored("numa/0", 5, 62.5, chosen=True),
        CandidateReport("numa/1", False, "holds app=batch", {}),
        scored("numa/2", 0, 100),
        scored("numa/4", 0, 100),
        CandidateReport("numa/3", False, "holds app=batch", {}),
    )
    rules = (rule("near app=cache", met=False, matched=("a/b/c", "a/d/c"), unmet_with=("a/d/c",)),)
    explained = explanation(DB, candidates=candidates, rules=rules)
    assert drawn(explained) == (
        "shop/db/postgres runs on CPUs 2-3; memory node 0\n"
        "  it fits\n"
        "  mode exclusive, home numa/0, Guaranteed, CPU request 1, priority 7, profile\n"
        "  spread\n"
        "\n"
        "Candidates, as they stood at the decision\n"
        "  numa/0 (chosen): meets rule weight 5, leastRequested=62.5\n"
        "  numa/2, numa/4: meets rule weight 0, leastRequested=100\n"
        "  Each: fits in 1 L3 cache\n"
        "  numa/1, numa/3 refused: holds app=batch\n"
        "\n"
        "Rules\n"
        "  unmet     near app=cache\n"
        "            from nearfar/affinity, line 2\n"
        "            matches a/b/c, a/d/c\n"
        "            not met with a/d/c"
    )


def test_a_quiet_level_and_what_remains():
    quiet = QuietReport("full", "processes", ("device interrupts", "per-CPU kernel threads"))
    assert (
        "Quiet CPUs\n"
        "  level processes, asked for full. These can still run there:\n"
        "    device interrupts\n"
        "    per-CPU kernel threads"
    ) in drawn(explanation(owner("shop/db/postgres", "2-3", quiet=quiet)))


def test_a_refused_container_violates_nothing():
    refused = explanation(DB, container=None, reason="no room", rules=(rule("x", met=False, hard=True),))
    assert drawn(refused).startswith("shop/db/postgres was refused\n  no room\n")
    assert "Rules\n  x\n    from " in drawn(refused)


@pytest.fixture
def shop(agent):
    replicas = [container(f"shop/web-{number}/nginx", "0") for number in range(7)]
    agent.current = status(DB, container("shop/odd/a b?c%41", "0"), *replicas)


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("shop/db/postgres", "postgres"),
        ("db/postgres", "postgres"),
        ("postgres", "postgres"),
        ("shop/db", "postgres"),
        ("web-3", "nginx"),
        ("shop/odd/a b?c%41", "a b?c%41"),
    ],
)
def test_names_that_will_do(nearfar, shop, name, found):
    assert json.loads(nearfar("explain", name, "--json").stdout)["name"] == found


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("shop/db/postgers", 'no container "shop/db/postgers"; did you mean shop/db/postgres?'),
        ("postgre", "did you mean shop/db/postgres?"),
        ("nginx", "shop/web-4/nginx or 2 more"),
        ("zebra", "try shop/db/postgres, "),
        ("//", 'no container "//"'),
    ],
)
def test_names_that_will_not(nearfar, shop, name, message):
    result = nearfar("explain", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
