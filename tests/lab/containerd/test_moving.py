"""Refusals, taints, rebalancing and preemption, with no container restarted."""

import pytest
from grpclib import GRPCError

from tests.lab.host import eventually
from tests.lab.kubelet import BOUND
from tests.lab.processes import ALL_CPUS, holding

AWAY_FROM_BATCH = """
db:
  nodeName: numa/3
  podAntiAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      - labelSelector: {matchLabels: {app: batch}}
        topologyKey: numa
"""
NEAR_DB = """
cache:
  - scope: {key: pod/name, operator: Equals, values: [shop]}
    match: {key: name, operator: Equals, values: [db]}
    weight: 5
"""


def on_zone(zone):
    return {"nearfar/placement": f'"*": {{nodeName: {zone}}}'}


def test_a_refused_container_starts_on_retry_after_its_blocker_is_removed(kubelet, processes):
    batch = kubelet.run_pod("batch", annotations=on_zone("numa/3"), labels={"app": "batch"}, cpus=1)
    blocker = kubelet.run(batch, "job", cpus=1)
    before = processes.allowed(blocker)
    pod = kubelet.run_pod("shop", annotations={"nearfar/placement": AWAY_FROM_BATCH} | BOUND, cpus=2)

    with pytest.raises(GRPCError, match="app=batch"):
        kubelet.create(pod, "db", cpus=2)
    assert processes.allowed(blocker) == before

    kubelet.remove(blocker)

    def retry():
        # The runtime tells its plugins of a removal a little after it has answered.
        try:
            return kubelet.create(pod, "db", cpus=2)
        except GRPCError as refusal:
            raise AssertionError(refusal.message) from None

    allowed = processes.allowed(kubelet.start(eventually(retry)))
    assert len(allowed.cpus) == 2
    assert allowed.nodes == allowed.mems == {3}


def test_a_no_execute_taint_drains_a_socket(kubelet, processes, agent):
    pod = kubelet.run_pod("shop", cpus=2.5)
    web, db = kubelet.run(pod, "web", cpus=0.5), kubelet.run(pod, "db", cpus=2)
    [drained] = processes.allowed(db).sockets

    agent.configure(
        zones=[{"zone": f"socket/{drained}", "taints": [{"key": "drain", "effect": "NoExecute"}]}]
    )

    def left():
        shared, exclusive = processes.all_allowed(web, db)
        assert shared.sockets == exclusive.sockets == {1 - drained}
        assert len(exclusive.cpus) == 2
        assert not shared.cpus & exclusive.cpus

    eventually(left)
    assert [kubelet.pid_of(web), kubelet.pid_of(db)] == [web.pid, db.pid]


def test_a_bound_container_joins_its_partner_when_there_is_room_and_its_pages_follow(kubelet, processes):
    shop = kubelet.run_pod("shop", annotations=on_zone("numa/1"), cpus=4)
    db, neighbour = kubelet.run(shop, "db", cpus=2), kubelet.run(shop, "report", cpus=2)
    pod = kubelet.run_pod("cache", annotations={"nearfar/affinity": NEAR_DB} | BOUND, cpus=0.5)
    cache = kubelet.run(pod, "cache", cpus=0.5, script=holding(32))
    [exile] = processes.allowed(cache).nodes
    assert exile != 1

    def pages_on(node):
        assert processes.anonymous_mib(cache)[node] >= 32

    eventually(lambda: pages_on(exile))
    freed = processes.allowed(neighbour).cpus

    kubelet.remove(neighbour)

    processes.wait_for(cache, cpus=freed, mems={1})
    assert processes.allowed(db).nodes == {1}
    eventually(lambda: pages_on(1))


def test_a_higher_priority_takes_the_cpus_and_the_victim_gets_them_back(kubelet, processes):
    low = kubelet.run(kubelet.run_pod("low", cpus=10), "low", cpus=10)
    assert len(processes.allowed(low).cpus) == 10

    urgent = kubelet.run_pod(
        "high", namespace="kube-system", annotations={"nearfar/priority": "1000"}, cpus=10
    )
    high = kubelet.run(urgent, "high", cpus=10)

    winner, victim = processes.all_allowed(high, low)
    assert len(winner.cpus) == 10
    assert not victim.cpus & winner.cpus
    processes.wait_for(low, cpus=ALL_CPUS - winner.cpus)

    kubelet.remove(high)

    def restored():
        assert len(processes.allowed(low).cpus) == 10

    eventually(restored)
    assert kubelet.pid_of(low) == low.pid
