import json

import pytest
from msgspec.structs import replace

from agent.status.source import AgentState, Released, Unavailable
from tests.unit.cli.reports import notice, status

MOVE = "  shop/cache/redis moved, CPUs 2-3 -> 8-9\n    nearer to db [ruleWeight]\n"


@pytest.mark.parametrize(
    ("options", "moves", "dry_run", "printed"),
    [
        pytest.param([], [], False, "Nothing to move now.\n", id="settled"),
        pytest.param([], [notice()], False, f"Made 1 move\n{MOVE}", id="moves"),
        pytest.param(["--dry-run"], [notice()], True, f"Dry run: would make 1 move\n{MOVE}", id="dry run"),
    ],
)
def test_rebalance(nearfar, agent, options, moves, dry_run, printed):
    agent.moves = moves
    result = nearfar("rebalance", *options)
    assert (result.exit_code, result.stdout, agent.calls) == (0, printed, [("rebalance", dry_run)])


def test_an_observer_only_would_move(nearfar, agent):
    agent.moves, agent.current = [notice()], status(agent=AgentState(version="1", apply="observe"))
    assert nearfar("rebalance").stdout == f"Only observing: would make 1 move\n{MOVE}"


def test_an_agent_that_cannot_says_why(nearfar, agent):
    async def refuse(dry_run):
        raise Unavailable("the node has been released")

    agent.rebalance = refuse
    result = nearfar("rebalance")
    assert (result.exit_code, result.stderr) == (2, "nearfar: the node has been released\n")


def test_release_and_undo(nearfar, agent):
    agent.released = Released(3)
    results = [nearfar("release"), nearfar("release", "--undo")]
    assert results[0].stdout.startswith("Released 3 containers.")
    assert [result.exit_code for result in results] == [0, 0]
    assert agent.calls == [("release",), ("resume",)]


@pytest.mark.parametrize("apply", ["cgroup", "observe", "release"])
def test_an_undo_says_whether_the_agent_places_again(nearfar, agent, apply):
    agent.current = replace(agent.current, agent=replace(agent.current.agent, apply=apply))
    said = nearfar("release", "--undo").stdout
    assert ("placing again" in said, f"`apply: {apply}`" in said) == (apply == "cgroup", apply != "cgroup")


def test_a_release_that_leaves_something_pinned_fails(nearfar, agent):
    agent.released = Released(2, ("a/b/c: permission denied",))
    plain, as_json = nearfar("release"), nearfar("release", "--json")
    assert (plain.exit_code, plain.stderr) == (1, "nearfar: warning: a/b/c: permission denied\n")
    assert (as_json.exit_code, json.loads(as_json.stdout)["warnings"]) == (1, ["a/b/c: permission denied"])
