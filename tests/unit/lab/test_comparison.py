"""The verdict of the lab's runs with and without nearfar."""

import math
from dataclasses import replace

import pytest

from tests.lab.never_worse.comparison import Outcome, Reading, harms, table

CPUS, NODES = set(range(16)), {0, 1, 2, 3}
WEB = Reading(CPUS, NODES, quota=1.5, pod_quota=3.5, refaulted_mib=0, anonymous_mib={0: 1}, runs_on=NODES)
DB = replace(WEB, quota=2, anonymous_mib={1: 128}, whole_cpus=2, filled_on=1)
OFF = Outcome(kills=0, containers={"web": WEB, "db": DB})


def placed(kills=0, web=None, **db):
    """`db` has two exclusive CPUs beside its pages and no quota, unless the arguments say otherwise."""
    changes = {"cpus": {4, 5}, "runs_on": {1}, "quota": math.inf, "pod_quota": math.inf} | db
    return Outcome(kills, {"web": replace(WEB, cpus=web or CPUS - {4, 5}), "db": replace(DB, **changes)})


@pytest.mark.parametrize(
    "on",
    [OFF, placed(), placed(web=CPUS), placed(mems={1}, bound_to={1}), placed(refaulted_mib=32)],
    ids=["the same", "exclusive", "nothing closed", "bound on request", "within the tolerance"],
)
def test_no_worse(on):
    assert harms(OFF, on) == []


@pytest.mark.parametrize(
    ("on", "harm"),
    [
        (placed(kills=1), "the kernel killed 1 processes, not 0"),
        (Outcome(0, {"web": WEB}), "db has ended"),
        (Outcome(0, {"web": placed().containers["web"]}), "web lacks the CPUs 4-5"),
        (placed(web=CPUS - {4, 5, 6}), "web lacks the CPUs 6,"),
        (placed(web=CPUS - {4, 5, 6}, cpus={4, 5, 6}), "web lacks the CPUs 4-6"),
        (placed(web=CPUS - {4}, cpus={4}), "db has 1 of its 2 CPUs"),
        (placed(quota=1), "db has a quota of 1 CPUs, not 2"),
        (placed(pod_quota=2), "db is in a pod with a quota of 2 CPUs, not 3.5"),
        (placed(mems={1}), "db lacks the memory nodes 0,2-3"),
        (placed(mems={1}, bound_to={0, 1}), "db lacks the memory nodes 0"),
        (placed(refaulted_mib=33), "db read 33 MiB of its page cache again"),
        (placed(runs_on={3}), "db has 128 MiB of remote pages, not 0"),
    ],
)
def test_worse(on, harm):
    assert any(found.startswith(harm) for found in harms(OFF, on)), harms(OFF, on)


@pytest.mark.parametrize(("node", "is_worse"), [(1, False), (2, False), (3, True)])
def test_the_pages_of_a_moved_container_may_stay_or_follow_but_not_go_elsewhere(node, is_worse):
    off = Outcome(0, {"db": replace(DB, runs_on={2})})
    assert bool(harms(off, placed(runs_on={2}, anonymous_mib={node: 128}))) == is_worse


def test_the_table_has_both_runs_of_each_container():
    rows = table(OFF, Outcome(3, {"web": placed().containers["web"]})).splitlines()[1:]
    assert [" ".join(row.split()) for row in rows] == [
        "web no plugin 0 0-15 0-3 1.5 3.5 0 MiB 0 MiB 1",
        "web nearfar 3 0-3,6-15 0-3 1.5 3.5 0 MiB 0 MiB 1",
        "db no plugin 0 0-15 0-3 2 3.5 0 MiB 0 MiB 128",
        "db nearfar 3 ended",
    ]
