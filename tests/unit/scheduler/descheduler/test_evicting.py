"""Which pods are evicted, when, and how."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec import structs
from structlog.testing import capture_logs

from agent.engine.forecast.snapshot import Problem
from agent.kube.node_placement import STOPPED, Agent
from agent.scheduler.descheduler import search
from tests.support.apiserver import budget_object
from tests.support.fleet import SMALL, WITHIN_NUMA, bound, container, pod
from tests.support.node import settings
from tests.unit.scheduler.descheduler.world import AFTER, TINY, owned

ON_SSD = {
    "nodeAffinity": {
        "requiredDuringSchedulingRequiredDuringExecution": {
            "nodeSelectorTerms": [
                {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
            ]
        }
    }
}
WITH_SSD = {"zones": [{"zone": "numa/1", "labels": {"disk": "ssd"}}]}
CLAIM = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


async def why_it_stays(world):
    with capture_logs() as logs:
        assert await world.wait() == []
    (why,) = (x["why"] for x in logs if x["event"] == "a stranded pod stays")
    return why


def add_claim(world, host, mode="ReadWriteOnce"):
    test = {"key": "kubernetes.io/hostname", "operator": "In", "values": host}
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [test]}]}}}
    world.server.put({"kind": "PersistentVolume", "metadata": {"name": "pv"}, "spec": affinity})
    metadata, spec = {"namespace": "default", "name": "data"}, {"volumeName": "pv", "accessModes": [mode]}
    world.server.put({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})


async def test_a_refused_pod_is_evicted_once_after_its_time_and_told_why(world):
    world.add_node("big")
    world.strand(owned("db"))
    assert await world.wait(AFTER - 1) == []
    assert world.stranded("waiting") == 1
    assert await world.wait(1) == ["db"]
    await world.wait()
    options = [x.body["deleteOptions"] for x in world.server.called("pods/eviction", "create")]
    assert [x for x in options if "dryRun" not in x] == [{"preconditions": {"uid": "uid-db"}}]
    (event,) = world.server.objects("events")
    assert (event["reason"], event["involvedObject"]["uid"]) == ("Descheduled", "uid-db")
    assert event["message"].startswith(
        "Evicted after 300 s, since big would take it. main is refused on tiny: 0 of 4 NUMA nodes fit"
    )
    assert world.evictions("evicted") == 1


async def test_a_running_pod_whose_rule_no_longer_holds_is_evicted(world):
    world.add_node("a", config=WITH_SSD)
    world.add_node("b", config=WITH_SSD)
    assert not world.place(owned("db", rules=ON_SSD), "a")
    assert await world.wait() == []
    engine = world.fleet.nodes["a"].engine
    engine.reconfigure(engine.machine, settings(), 10)
    world.publish("a")
    assert await world.wait() == ["db"]
    assert "since b would take it. main violates a rule on a" in world.server.objects("events")[0]["message"]


@pytest.mark.parametrize("cause", ["agent", "watch"])
async def test_the_time_begins_again_after_a_gap_in_what_is_known(world, cause):
    def set_gap(is_open):
        if cause == "watch":
            world.replicas[0].is_informed = lambda: not is_open
        else:
            world.fleet.nodes["tiny"].agent = Agent(state=STOPPED) if is_open else Agent()
            world.publish("tiny")

    world.add_node("big")
    world.strand(owned("db"))
    await world.wait(AFTER - 1)
    set_gap(True)
    assert await world.wait() == []
    set_gap(False)
    assert await world.wait(AFTER - 1) == []
    assert await world.wait(1) == ["db"]


@pytest.mark.parametrize(("node", "name"), [("big", "main"), ("tiny", "debugger")])
async def test_a_problem_counts_only_from_the_pods_node_and_for_its_own_containers(world, node, name):
    world.add_node("big")
    world.add_node("other")
    assert not world.place(owned("web", cpu=2))
    problem = {"uid": "uid-web", "namespace": "default", "pod": "web", "kind": "refused", "reason": "no"}
    world.server.put(world.fleet.nodes[node].placement() | {"problems": [problem | {"container": name}]})
    assert await world.wait() == []


@pytest.mark.parametrize(("kind", "evicted"), [("refused", ["web"]), ("throttled", [])])
async def test_only_a_known_kind_of_problem_evicts(world, kind, evicted):
    world.add_node("big")
    assert not world.place(owned("web", cpu=2))
    world.start()
    world.sync()
    world.sync, model = world.fleet.refresh, world.fleet.cluster
    problems = (Problem("uid-web", "default", "web", "main", kind, "no"),)
    model.set_placement("tiny", structs.replace(model.nodes["tiny"].placement, problems=problems))
    assert await world.wait() == evicted


def static_pod():
    item = owned("db", kind="Node", annotations={"kubernetes.io/config.mirror": "a" * 32})
    item["metadata"]["uid"] = "mirror"
    return item


@pytest.mark.parametrize(
    ("item", "why"),
    [
        (pod("db", 6, WITHIN_NUMA), "no controller"),
        (
            pod("db", 6, WITHIN_NUMA, metadata={"ownerReferences": [{"kind": "A", "name": "a"}]}),
            "no controller",
        ),
        (static_pod(), "static"),
        (owned("db", kind="DaemonSet"), "DaemonSet"),
        (owned("db", priority=2_000_000_000), "critical"),
        (owned("db", volumes=[{"name": "v", "emptyDir": {}}]), "local storage"),
        (owned("db", volumes=[{"name": "v", "hostPath": {"path": "/data"}}]), "local storage"),
        (owned("db", volumes=[{"name": "v", "ephemeral": {}}]), "ephemeral volume"),
        (owned("db", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}), "annotation"),
        (owned("db", topologySpreadConstraints=[{"whenUnsatisfiable": "DoNotSchedule"}]), "spread"),
    ],
)
async def test_who_is_spared(world, item, why):
    world.add_node("big")
    world.strand(item)
    assert why in await why_it_stays(world)
    assert world.stranded("spared") == 1


@pytest.mark.parametrize(
    ("node", "why"),
    [
        ({"machine": TINY}, "NUMA nodes fit"),
        ({"ready": False}, "not ready"),
        ({"unschedulable": True}, "cordoned"),
        ({"taints": [{"key": "gpu", "effect": "NoSchedule"}]}, "taint"),
        ({"allocatable": {"cpu": "5"}}, "too little cpu"),
    ],
)
async def test_a_pod_stays_until_another_node_would_take_it(world, node, why):
    world.add_node("other", **node)
    world.strand(owned("db"))
    assert why in await why_it_stays(world)
    world.add_node("big")
    assert await world.wait(5) == ["db"]


async def test_a_node_without_an_agent_is_no_place_to_go(world):
    world.add_node("big")
    world.server.delete(world.fleet.nodes["big"].placement())
    world.strand(owned("db"))
    assert "has no NodePlacement" in await why_it_stays(world)


async def test_the_other_nodes_pods_count_against_its_extended_resources(world):
    def with_gpu(cpu):
        main = container(cpu=cpu)
        main["resources"]["limits"]["nvidia.com/gpu"] = "1"
        return [main]

    world.add_node("big", allocatable={"nvidia.com/gpu": "1"})
    world.place(pod("training", containers=with_gpu(1)), "big")
    world.strand(owned("db", containers=with_gpu(6)))
    assert "too little nvidia.com/gpu" in await why_it_stays(world)
    assert not world.server.called("pods", "list")


async def test_host_ports_are_read_from_a_few_nodes_at_a_time(world, monkeypatch):
    monkeypatch.setattr(search, "MOST_LISTS", 2)
    ports = [{"containerPort": 80, "hostPort": 80}]
    for name in "abc":
        world.add_node(name)
        world.place(pod(name, containers=[container(ports=ports)]), name)
    world.add_node("d")
    world.strand(owned("db", containers=[container(cpu=6, ports=ports)]))
    assert "host port 80/TCP" in await why_it_stays(world)
    assert len(world.server.called("pods", "list")) == 2
    assert await world.wait(5) == ["db"]


async def test_an_init_container_that_has_finished_must_fit_again(world):
    world.add_node("a", "sockets=1,nodes=1,cores=8,threads=2,memory=16Gi")
    world.add_node("b", SMALL)
    world.place(pod("old", 10), "a")
    item = owned("db", initContainers=[container("init", 12)])
    item["status"]["initContainerStatuses"] = [{"name": "init", "state": {"terminated": {"exitCode": 0}}}]
    assert world.place(item, "a")
    assert "init: " in await why_it_stays(world)


async def test_a_pod_goes_only_where_its_volume_can(world):
    world.add_node("big")
    world.strand(owned("db", kind="StatefulSet", volumes=CLAIM))
    add_claim(world, ["tiny"])
    assert "the volume pv needs kubernetes.io/hostname=tiny" in await why_it_stays(world)
    add_claim(world, ["tiny", "big"])
    assert await world.wait() == ["db"]


@pytest.mark.parametrize(("mode", "evicted"), [("ReadWriteOnce", []), ("ReadWriteMany", ["db"])])
async def test_a_claim_that_another_pod_uses_may_hold_it(world, mode, evicted):
    world.add_node("big")
    world.strand(owned("db", volumes=CLAIM))
    world.place(pod("backup", volumes=CLAIM))
    add_claim(world, ["tiny", "big"], mode)
    assert await world.wait() == evicted


async def test_it_stays_while_another_pod_of_its_owner_has_no_node(world):
    world.add_node("big")
    world.strand(owned("db-1", "db"))
    world.server.put(owned("db-2", "db"))
    assert "waiting for a node" in await why_it_stays(world)


async def test_best_effort_goes_first_then_the_lower_priority_at_the_set_rate(world):
    world.add_node("big", config=WITH_SSD)
    world.start(interval=30)
    specs = {
        "high": {"priority": 5},
        "low": {"priority": 1},
        "idle": {"priority": 9, "containers": [{"name": "main"}]},
    }
    world.strand(*(owned(name, cpu=1, rules=ON_SSD, **spec) for name, spec in specs.items()))
    await world.wait(AFTER - 1)
    for name in ("idle", "low", "high"):
        assert await world.wait(1) == [name]
        assert not world.place(owned(f"{name}-2", name, 1, ON_SSD, **specs[name]), "big")
        assert await world.wait(29) == []


async def test_a_budget_means_later_and_holds_up_no_other_pod(world):
    world.add_node("big")
    world.server.put(budget_object("db", {"matchLabels": {"app": "db"}}, 0))
    world.strand(owned("db", labels={"app": "db"}))
    assert await world.wait() == []
    assert (world.stranded("budget"), world.evictions("budget")) == (1, 1)
    assert not world.server.objects("leases")
    world.strand(owned("web"))
    assert await world.wait() == ["web"]
    world.place(owned("web-2", "web"), "big")
    world.server.put(budget_object("db", {"matchLabels": {"app": "db"}}, 1))
    assert await world.wait() == ["db"]


async def test_a_new_pod_of_the_same_name_is_left_alone(world):
    world.add_node("big")
    world.strand(owned("db"))
    await world.wait(AFTER - 1)
    successor = owned("db")
    successor["metadata"]["uid"] = "another"
    world.server.put(bound(successor, "big"))
    world.fleet.now += 1
    await world.replicas[0].look()
    assert not world.server.called("pods/eviction", "create")


async def test_a_dry_run_names_each_pod_once_and_changes_nothing(world):
    world.add_node("big")
    world.start(dry_run=True)
    world.strand(owned("a"), owned("b"))
    with capture_logs() as logs:
        for _ in range(3):
            assert await world.wait() == []
    assert [x["pod"] for x in logs if x["event"] == "would evict a stranded pod"] == [
        "default/a",
        "default/b",
    ]
    assert (world.evictions("dry_run"), world.stranded("dry_run"), world.evictions("evicted")) == (2, 2, 0)
    writes = [x for x in world.server.calls if x.verb not in ("get", "list")]
    assert [(x.resource, x.query) for x in writes] == [("pods/eviction", {"dryRun": "All"})] * 2


@pytest.mark.parametrize(("resource", "evicted"), [("pods/eviction", []), ("events", ["db"])])
async def test_a_missing_right_is_logged(world, resource, evicted):
    world.add_node("big")
    world.strand(owned("db"))
    world.server.refusals[resource] = 403
    with capture_logs() as logs:
        assert await world.wait() == evicted
    assert f"{resource} is refused" in str([x for x in logs if x["log_level"] == "warning"])


@pytest.mark.parametrize(
    ("value", "minutes", "is_spared"),
    [
        ("true", 600, True),
        ("1h30m", 80, True),
        ("1h30m", 100, False),
        ("1.5h", None, True),
        ("0s", None, False),
        ("-5m", None, False),
        ("1d", 1, False),
        ("false", 1, False),
    ],
)
async def test_do_not_disrupt_lasts_for_its_duration_from_the_pods_start(world, value, minutes, is_spared):
    item = owned("db", annotations={"karpenter.sh/do-not-disrupt": value})
    world.add_node("big")
    world.strand(item)
    if minutes is not None:
        (stored,) = world.server.objects("pods")
        start = datetime.fromtimestamp(world.fleet.now + AFTER, UTC) - timedelta(minutes=minutes)
        world.server.put(stored | {"status": stored.get("status", {}) | {"startTime": start.isoformat()}})
    assert await world.wait() == ([] if is_spared else ["db"])
