import json

import pytest
import yaml

from tests.support.fleet import SMALL, container
from tests.unit.cli.workloads import reasons, workload


@pytest.fixture
def plan(nearfar):
    def run(manifests, *arguments):
        return nearfar("plan", "-", "--machine", SMALL, *arguments, input=yaml.safe_dump_all(manifests))

    return run


def pods_by_node(result):
    return {x["node"]: [each["pod"] for each in x["containers"]] for x in json.loads(result.stdout)["nodes"]}


def pending(result):
    return {x["pod"]: reasons(x["reasons"]) for x in json.loads(result.stdout)["pending"]}


def test_a_pod_stays_pending_rather_than_go_to_a_node_that_would_refuse_it(plan):
    result = plan([workload("db", 5, replicas=5)], "--nodes", "2", "--json")
    assert result.exit_code == 1
    assert [len(x) for x in pods_by_node(result).values()] == [2, 2]
    assert not any(x["refused"] for x in json.loads(result.stdout)["nodes"])
    reason = "main: 0 of 2 NUMA nodes fit: 2 have fewer than 5 free CPUs"
    assert pending(result) == {"db-4": {"node-1": reason, "node-2": reason}}
    text = plan([workload("db", 5, replicas=6)], "--nodes", "2").stdout
    assert text.endswith(
        f"Pending\n  default/db-4\n  default/db-5\n    2 nodes: {reason}\n      node-1 node-2\n"
    )


def test_pods_without_rules_spread_and_their_requests_must_fit(plan):
    web = workload("web", 0, None, replicas=7, containers=[container(cpu=4.5, limit=False)])
    result = plan([web], "--nodes", "2", "--json")
    assert pods_by_node(result) == {
        "node-1": ["web-0", "web-2", "web-4"],
        "node-2": ["web-1", "web-3", "web-5"],
    }
    assert pending(result)["web-6"]["node-1"].startswith("too little cpu")


def test_pools_have_their_own_machines_labels_and_overrides(plan, tmp_path):
    config = tmp_path / "config.yaml"
    config.write_text("overrides: [{nodeSelector: {size: large}, reserved: {count: 4}}]")
    manifests = [workload("db", 12), workload("edge", 1, nodeSelector={"size": "small"})]
    labels = ("--node-label", "large:size=large", "--node-label", "size=small")
    result = plan(
        manifests, "--nodes", "1", "--nodes", "large=1:2x1x8x2", *labels, "--config", config, "--json"
    )
    assert (result.exit_code, pods_by_node(result)) == (0, {"node-1": ["edge-0"], "large-1": ["db-0"]})
    assert [x["summary"]["freeCpus"] for x in json.loads(result.stdout)["nodes"]] == [14, 16]


def test_a_daemon_set_gets_a_pod_on_each_node_that_it_selects(plan):
    probe = workload("probe", 1, kind="DaemonSet", nodeSelector={"probe": "yes"})
    result = plan([probe], "--nodes", "a=2", "--nodes", "b=1", "--node-label", "a:probe=yes", "--json")
    assert pods_by_node(result) == {"a-1": ["probe-a-1"], "a-2": ["probe-a-2"], "b-1": []}
    assert result.exit_code == 0


def test_the_higher_priority_gets_the_room_wherever_it_stands(plan):
    result = plan(
        [workload("low", 10, None), workload("high", 10, None, priority=5)], "--nodes", "1", "--json"
    )
    assert (pods_by_node(result), list(pending(result))) == ({"node-1": ["high-0"]}, ["low-0"])


def test_node_names_host_ports_and_gpus_count(plan):
    gpu = container()
    gpu["resources"]["limits"] = gpu["resources"]["limits"] | {"nvidia.com/gpu": 1}
    manifests = [
        workload("named", 1, nodeName="node-2"),
        workload(
            "port", 1, replicas=4, containers=[container(ports=[{"containerPort": 80, "hostPort": 80}])]
        ),
        workload("train", 1, replicas=3, containers=[gpu]),
    ]
    result = plan(manifests, "--nodes", "2", "--nodes", f"gpu=1:{SMALL},gpu=0,1", "--json")
    placed = pods_by_node(result)
    assert "named-0" in placed["node-2"]
    assert {"train-0", "train-1"} <= set(placed["gpu-1"])
    assert pending(result).keys() == {"port-3", "train-2"}


def test_explain_only_finds_the_container_on_its_node(plan):
    text = plan([workload("db", 8, replicas=2)], "--nodes", "2", "--explain-only", "db-1").stdout
    assert text.startswith("node-2\ndefault/db-1/main runs on CPUs 8-15")


def test_what_is_not_checked_is_a_warning(plan):
    spread = [{"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}]
    result = plan([workload("db", 1, topologySpreadConstraints=spread)], "--nodes", "1")
    assert "a plan does not check that the pod has a topology spread constraint" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "spec", "message"),
    [
        (["--nodes", "0"], {}, "is not [POOL=]COUNT[:MACHINE]"),
        (["--nodes", "1001"], {}, "the limit is 1000"),
        (["--nodes", "2:sokets=2"], {}, "sokets"),
        (["--nodes", "2", "--svg", "-"], {}, "--nodes or --svg"),
        (["--nodes", "big=2", "--node-label", "bog:a=b"], {}, 'no pool "bog"'),
        (["--nodes", "2"], {"nodeSelector": ["a"]}, "standard input, line"),
        (["--nodes", "2"], {"tolerations": "all", "kind": "DaemonSet"}, "standard input, line"),
    ],
)
def test_bad_input(plan, arguments, spec, message):
    result = plan([workload("db", 1, **spec)], *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
