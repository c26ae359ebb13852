"""Annotations decide where real containers start."""

import pytest
from grpclib import GRPCError

from tests.lab.host import eventually
from tests.lab.processes import ALL_CPUS, ALL_NODES, ids, parse_allowed

PETER = {
    "nearfar/pin-memory": "true",
    "nearfar/affinity": "peter: [{match: {key: name, operator: Equals, values: [sheep]}, weight: 5}]",
    "nearfar/anti-affinity": "peter: [{match: {key: name, operator: Equals, values: [wolf]}, weight: 5}]",
}


@pytest.mark.parametrize(
    ("driver", "order"),
    [
        pytest.param("systemd", ("peter", "wolf", "sheep"), id="systemd-peter-first"),
        pytest.param("cgroupfs", ("wolf", "sheep", "peter"), id="cgroupfs-peter-last"),
    ],
)
def test_peter_is_beside_the_sheep_and_a_socket_away_from_the_wolf(kubelet, processes, driver, order):
    pod = kubelet.run_pod("meadow", annotations=PETER, driver=driver, cpus=6)
    cast = {name: kubelet.run(pod, name, cpus=2) for name in order}

    peter, sheep, wolf = processes.all_allowed(cast["peter"], cast["sheep"], cast["wolf"])
    assert [len(each.cpus) for each in (peter, sheep, wolf)] == [2, 2, 2]
    assert len(peter.cpus | sheep.cpus | wolf.cpus) == 6
    assert len(peter.nodes) == 1
    assert peter.nodes == peter.mems == sheep.nodes == sheep.mems
    assert wolf.sockets == {0, 1} - peter.sockets
    assert wolf.mems == wolf.nodes


@pytest.mark.parametrize(("driver", "qos"), [("systemd", "burstable"), ("cgroupfs", "besteffort")])
def test_a_sharer_yields_before_the_newcomer_runs_and_widens_when_it_stops(kubelet, processes, driver, qos):
    request = 0.1 if qos == "burstable" else 0
    sharer = kubelet.run(
        kubelet.run_pod("web", qos, driver=driver, cpus=request), "web", request, memory_mib=0
    )
    assert processes.allowed(sharer) == (ALL_CPUS, ALL_NODES)

    look_at_both = f"grep -h _allowed_list /proc/self/status /proc/{sharer.pid}/status; exec sleep inf"
    pod = kubelet.run_pod("db", driver=driver, cpus=2, pid="NODE")
    newcomer = kubelet.run(pod, "db", cpus=2, script=look_at_both)

    def first_sight():
        output = processes.output(newcomer)
        assert output.count("Mems_allowed_list") == 2
        return parse_allowed(output)

    own, sharers = eventually(first_sight)
    assert len(own.cpus) == 2
    assert sharers.cpus == ALL_CPUS - own.cpus

    kubelet.stop(newcomer)
    processes.wait_for(sharer, cpus=ALL_CPUS)


def test_a_malformed_hint_is_reported_and_the_container_still_starts(kubelet, processes, agent):
    broken = {"nearfar/affinity": "db:\n  - match: {key: name, operator: Equls, values: [cache]}\n"}
    db = kubelet.run(kubelet.run_pod("shop", annotations=broken, cpus=1), "db", cpus=1)

    assert len(processes.allowed(db).cpus) == 1
    [warning] = agent.entry(db.id)["warnings"]
    for part in ("nearfar/affinity", "line 2", "Equls"):
        assert part in warning
    agent.wait_for_log("Equls")


def test_a_malformed_placement_refuses_the_container(kubelet):
    pod = kubelet.run_pod("shop", annotations={"nearfar/placement": "db:\n  withn: numa\n"}, cpus=1)

    with pytest.raises(GRPCError, match=r"nearfar/placement.*line 2.*withn"):
        kubelet.create(pod, "db", cpus=1)


def test_a_container_learns_its_cpus_from_inside_also_after_a_resize(kubelet, processes):
    db = kubelet.run(kubelet.run_pod("shop", cpus=2), "db", cpus=2)

    def told_the_truth(count):
        told = kubelet.execute(db, ". /.nearfar/placement; echo $EXCLUSIVE_CPUS $MEMS").split()
        allowed = processes.allowed(db)
        assert tuple(map(ids, told)) == allowed
        assert len(allowed.cpus) == count

    told_the_truth(2)
    kubelet.resize(db, cpus=3)
    eventually(lambda: told_the_truth(3))
