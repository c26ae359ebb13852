import json
import locale
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest
import yaml
from click.testing import CliRunner
from structlog.testing import capture_logs

from agent.cli.kubectl.client import with_plain_switches
from agent.cli.kubectl.explain import PodExplanation
from agent.cli.kubectl.main import kubectl_nearfar
from agent.cli.views.nodes import NodeRow, nodes_lines
from agent.cli.views.page import Screen
from agent.dry_run.fit import NodeFit, WorkloadFit
from agent.engine.forecast.snapshot import Problem
from agent.kube.node_placement import Agent, Summary
from tests.support.fleet import WITHIN_NUMA, StandInNode, bound, container, pod
from tests.support.kubectl import StandInKubectl, node_object
from tests.unit.cli.workloads import reasons, workload

FORBIDDEN = 'Error from server (Forbidden): {0} is forbidden: User "ann" cannot list resource "{0}"'
MANUAL = (Path(__file__).parents[3] / "docs/kubectl.md").read_text(encoding="utf-8")
CHART = {"app.kubernetes.io/name": "nearfar"}


class Cluster:
    """Each node has 7 free CPUs in numa/0 and 8 in numa/1."""

    def __init__(self, kubectl):
        self.kubectl = kubectl
        self.agents, self.nodes, self.pods, self.classes = {}, [], [], []
        self.edits, self.options = {}, {}

    def add(self, *names, agent=True, **more):
        for name in names:
            self.nodes.append(node_object(name, **more))
            self.agents |= {name: StandInNode(name)} if agent else {}

    def start(self, item, name):
        refusal = self.agents[name].start(item)
        self.pods.append(bound(item, name, running=not refusal))
        return refusal

    def __call__(self, *arguments, manifests=None):
        placements = [x.placement() | self.edits.get(name, {}) for name, x in self.agents.items()]
        objects = {"nodes": self.nodes, "pods": self.pods, "priorityclasses": self.classes}
        self.kubectl.serve(nodeplacements=placements, **objects, **self.options)
        text = manifests and yaml.safe_dump_all(manifests)
        return CliRunner().invoke(
            kubectl_nearfar, with_plain_switches(arguments), input=text, catch_exceptions=False
        )

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def fit(self, *manifests):
        return self.json("fit", "-f", "-", manifests=manifests)["workloads"]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(locale, "getencoding", lambda: "UTF-8")
    with capture_logs():
        yield Cluster(StandInKubectl(tmp_path, monkeypatch))


def split(cluster, name):
    """It keeps 5 free CPUs, but no more than 3 in one NUMA node."""
    for each in "ab":
        assert cluster.start(pod(f"{name}-{each}", 5, WITHIN_NUMA), name) is None


def test_nodes_shows_room_refusals_and_the_nodes_that_are_not_known(cluster):
    cluster.add("n10", "n2", "stopped")
    cluster.add("bare", agent=False)
    cluster.add("cordoned", unschedulable=True)
    cluster.agents["stopped"].agent = Agent(state="stopped")
    split(cluster, "n2")
    assert cluster.start(pod("db", 4, WITHIN_NUMA), "n2")
    text = cluster("nodes").stdout
    assert text.startswith("5 nodes (2 not known), 2 containers placed, 1 refusal\n")
    rows = [x.split() for x in text.splitlines() if re.match(r" +\d+  ", x)]
    assert rows == [
        ["15", "8", "7", "1", "1", "cordoned", "(cordoned)"],
        ["5", "3", "1", "0", "0", "n2"],
        ["15", "8", "7", "1", "1", "n10"],
    ]
    assert "  n2: 1 refusal\n    refused  default/db/main\n      0 of 2 NUMA nodes fit" in text
    assert "1 node: the node's agent is stopped\n    stopped\n" in text
    assert "1 node: the node has no NodePlacement" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("labels", [CHART, {}])
def test_nodes_sees_whose_agent_is_not_ready(cluster, labels):
    cluster.add("up", "down")
    for name in ("up", "down"):
        cluster.agents[name].agent = Agent(pod=f"uid-agent-{name}")
        item = bound(pod(f"agent-{name}", labels=labels), name)
        item["status"]["conditions"] = [{"type": "Ready", "status": str(name == "up")}]
        cluster.pods.append(item)
    away = {x["node"]: x["away"] for x in cluster.json("nodes")["nodes"]}
    assert away == {"up": "", "down": "the node's agent is not ready"}
    assert sum("pods" in call for call in cluster.kubectl.calls()) == (1 if labels else 2)


def test_nodes_does_without_the_right_to_list_pods(cluster):
    cluster.add("a")
    cluster.agents["a"].agent = Agent(pod="uid-agent")
    cluster.options["errors"] = {"pods": FORBIDDEN.format("pods")}
    result = cluster("nodes", "--json")
    assert json.loads(result.stdout)["nodes"][0]["away"] == ""
    assert "warning: cannot tell whether an agent's pod is ready" in result.stderr


def test_an_unreadable_object_hides_no_other_node(cluster):
    cluster.add("newer", "odd", "sound")
    cluster.edits = {"newer": {"format": 2}, "odd": {"summary": 7}}
    newer, odd, sound = cluster.json("nodes")["nodes"]
    assert "has the format 2" in newer["away"]
    assert (odd["summary"], sound["summary"]["freeCpus"]) == (None, 15)
    result = cluster("status", "newer")
    assert (result.exit_code, "the NodePlacement of newer has the format 2" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "edit",
    [{"state": "AAAA"}, {"state": ""}, {"pods": ["uid-of-nobody"]}, {"summary": 7}, {"problems": [{}]}],
    ids=str,
)
def test_a_damaged_object_is_not_shown_as_usable(cluster, edit):
    cluster.add("odd", "sound")
    cluster.edits = {"odd": edit}
    odd, sound = cluster.json("nodes")["nodes"]
    assert (odd["summary"], sound["away"]) == (None, "")
    assert "NodePlacement is damaged" in odd["away"]
    assert "2 nodes (1 not known)" in cluster("nodes").stdout
    assert "NodePlacement of odd is damaged" in cluster("status", "odd").stderr


def test_a_problem_of_an_unknown_kind_is_shown_by_its_name():
    problem = Problem("uid", "shop", "db", "main", "throttled", "it is too hot")
    row = NodeRow("a", Summary(), problems=(problem,))
    text = "\n".join(x.plain for x in nodes_lines([row], Screen().page(False)))
    assert "a: 1 problem\n    throttled  shop/db/main\n      it is too hot" in text


def test_the_script_prints_only_its_answer(cluster):
    cluster.add("newer")
    cluster.edits = {"newer": {"format": 2}}
    script = [sys.executable, "-c", "from agent.cli.kubectl.main import main; main()", "nodes"]
    expected = cluster("nodes", "--json").stdout
    done = subprocess.run([*script, "--json"], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == (expected, "")


def test_a_selector_chooses_the_nodes(cluster):
    cluster.add("a", labels={"pool": "fast"})
    cluster.add("b")
    assert [x["node"] for x in cluster.json("nodes", "-l", "pool=fast")["nodes"]] == ["a"]
    assert 'no node has the labels "pool=x"' in cluster("nodes", "-l", "pool=x").stderr


def test_connection_flags_reach_every_call_from_either_side_of_the_subcommand(cluster):
    cluster.add("a")
    before = ("--context", "prod", "--as-group=x", "--insecure-skip-tls-verify=true")
    assert cluster(*before, "status", "a", "--as-group", "y", "-s", "https://s").exit_code == 0
    wanted = {"--context=prod", "--as-group=x", "--as-group=y", "--server=https://s"}
    assert [
        set(call) >= wanted | {"--insecure-skip-tls-verify=true"} for call in cluster.kubectl.calls()
    ] == [True] * 2


def test_status_is_the_agents_own(cluster):
    cluster.add("a")
    cluster.start(pod("db", 4, WITHIN_NUMA), "a")
    cluster.start(pod("typo", 1, annotations={"nearfar/placement": "main: {withn: numa}"}), "a")
    cluster.start(pod("huge", 9, WITHIN_NUMA), "a")
    shown, own = cluster.json("status", "a"), msgspec.to_builtins(cluster.agents["a"].engine.report())
    for key in ("containers", "refused", "zones", "shared"):
        assert shown[key] == json.loads(json.dumps(own[key]))
    assert shown["refused"]
    assert "default/db/main" in cluster("status", "node/a").stdout


def test_warnings_are_the_agents_and_not_worked_out_again(cluster):
    cluster.add("a")
    cluster.start(pod("db", 2), "a")
    engine = cluster.agents["a"].engine
    report = engine.report()
    told = msgspec.structs.replace(report.containers[0], warnings=("its cgroup cannot be written",))
    engine.report = lambda: msgspec.structs.replace(report, containers=(told,), warnings=("irqbalance runs",))
    assert all(
        x in cluster("status", "a").stdout for x in ("irqbalance runs", "its cgroup cannot be written")
    )
    assert "its cgroup cannot be written" in cluster("explain", "db").stdout


def test_status_says_when_a_running_pod_has_long_been_missing_from_the_object(cluster):
    cluster.add("a")
    cluster.pods.append(item := bound(pod("new"), "a", running=True))
    assert cluster.json("status", "a")["away"] == ""
    item["status"]["containerStatuses"][0]["state"]["running"]["startedAt"] = "2020-01-01T00:00:00Z"
    assert "This may be out of date: the node's NodePlacement is stale." in cluster("status", "a").stdout


def test_explain_takes_the_namespace_and_the_container(cluster):
    cluster.add("a")
    cluster.start(pod("db", namespace="shop", containers=[container("main", 2), container("log", 0.5)]), "a")
    assert 'no pod "db" in the namespace "default"' in cluster("explain", "db").stderr

    def names(*arguments):
        return [x["name"] for x in cluster.json("explain", *arguments)["explanations"]]

    assert names("db", "-n", "shop") == ["main", "log"]
    assert names("shop/db/log") == ["log"]
    cluster.options["namespace"] = "shop"
    assert names("pod/db", "-c", "main") == ["main"]
    assert 'no container "mian"; did you mean "main"?' in cluster("explain", "db", "-c", "mian").stderr


def test_explain_says_that_memory_is_bound(cluster):
    cluster.add("a")
    cluster.start(pod("db", 2, {"nodeName": "numa/1", "localMemory": True}), "a")
    assert "; bound to memory node 1\n" in cluster("explain", "db").stdout


def test_explain_gives_a_refusal_with_each_zones_objection(cluster):
    cluster.add("a")
    split(cluster, "a")
    cluster.start(pod("db", 4, WITHIN_NUMA), "a")
    own = msgspec.json.encode(cluster.agents["a"].engine.explain("default", "db", "main"))
    assert cluster.json("explain", "db")["explanations"] == [json.loads(own)]
    cluster.agents["a"].stop(pod("a-a"))
    text = cluster("explain", "db").stdout
    assert "would fit now" in text
    assert "default/db/main was refused" in text


def test_explain_says_why_a_pod_is_pending(cluster):
    cluster.add("a")
    split(cluster, "a")
    cluster.pods.append(item := pod("db", 4, WITHIN_NUMA))
    item["status"]["conditions"] = [
        {"type": "PodScheduled", "status": "False", "message": "0/1 \x1b[2Jnodes"}
    ]
    text = cluster("explain", "db").stdout
    assert "The scheduler says: 0/1 \\x1b[2Jnodes" in text
    assert "1 node: main: 0 of 2 NUMA nodes fit" in text


def test_a_nominated_pod_is_not_in_its_own_way(cluster):
    cluster.add("a")
    cluster.pods.append(item := pod("db", 8, WITHIN_NUMA))
    item["status"]["nominatedNodeName"] = "a"
    assert cluster.json("explain", "db")["fit"]["fitting"] == 1


def test_explain_knows_a_pod_that_has_not_started_or_has_ended(cluster):
    cluster.add("a")
    cluster.pods += [bound(pod("new", 9, WITHIN_NUMA), "a"), bound(pod("old"), "a")]
    cluster.pods[1]["status"]["phase"] = "Succeeded"
    assert "the node would refuse main: 0 of 2 NUMA nodes fit" in cluster("explain", "new").stdout
    assert "It has ended" in cluster("explain", "old").stdout


def test_fit_ranks_the_nodes_and_groups_the_reasons(cluster):
    cluster.add("empty", "snug", "split-1", "split-2")
    cluster.add("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    cluster.add("small-1", cpu=2)
    cluster.add("small-2", cpu=3)
    cluster.add("bare", agent=False)
    cluster.start(pod("big", 7, WITHIN_NUMA), "snug")
    cluster.start(pod("small", 3, WITHIN_NUMA), "snug")
    for name in ("split-1", "split-2"):
        split(cluster, name)
    (found,) = cluster.fit(workload("db", 4))
    assert [(x["node"], x["replicas"]) for x in found["nodes"]] == [("snug", 1), ("empty", 0)]
    cluster.start(pod("db", 4, WITHIN_NUMA), "snug")
    assert found["nodes"][0]["zones"] == {"main": cluster.agents["snug"].engine.report().containers[-1].home}
    groups = {tuple(x["nodes"]): x["reason"] for x in found["others"]}
    assert groups["split-1", "split-2"].startswith("main: 0 of 2 NUMA nodes fit")
    assert groups["small-1", "small-2"] == "too little cpu: the pod requests 4"
    assert "taint gpu:NoSchedule" in groups["tainted",]
    assert "no NodePlacement" in groups["bare",]


def test_fit_counts_replicas_and_the_pods_in_flight(cluster):
    cluster.add("a", "b")
    assert cluster.fit(workload("db", 5, replicas=6))[0]["fitting"] == 4
    cluster.pods.append(bound(pod("early", 5, WITHIN_NUMA), "a"))
    result = cluster("fit", "-f", "-", manifests=[workload("db", 5, replicas=6)])
    assert result.exit_code == 0
    assert result.stdout.startswith("Deployment default/db: 3 of 6 replicas would fit\n")
    assert "Why no more would fit\n  2 nodes: main: 0 of 2 NUMA nodes fit" in result.stdout


def test_fit_exits_with_1_if_no_node_takes_a_workload(cluster):
    cluster.add("a")
    result = cluster("fit", "-f", "-", manifests=[workload("web", 1), workload("db", 9)])
    assert result.exit_code == 1
    assert re.findall(r"^Deployment .*", result.stdout, re.M) == [
        "Deployment default/web: it would fit",
        "Deployment default/db: no node would take it",
    ]


def test_fit_lets_a_workload_wait_for_its_partner_later_in_the_file(cluster):
    cluster.add("a", "b")
    term = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": "numa"}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    web, db = cluster.fit(workload("web", 2, near), workload("db", 2))
    assert [x["node"] for x in web["nodes"]] == [x["node"] for x in db["nodes"] if x["replicas"]]
    assert web["fitting"] == 1


def test_fit_resolves_the_clusters_priority_classes_and_the_namespace(cluster):
    cluster.add("a")
    for name in "xy":
        cluster.start(pod(name, 5), "a")
    cluster.classes.append({"metadata": {"name": "high"}, "value": 1000})
    assert cluster.fit(workload("db", 4))[0]["fitting"] == 0
    cluster.options["namespace"] = "shop"
    (found,) = cluster.fit(workload("db", 4, priorityClassName="high"))
    assert (found["fitting"], found["namespace"]) == (1, "shop")
    assert found["nodes"][0]["moved"] + found["nodes"][0]["demoted"] == 1
    result = cluster("fit", "-f", "-", manifests=[workload("db", 4, priorityClassName="hihg")])
    assert (
        'not in the manifests or the cluster, so the pod has no priority; did you mean "high"?'
        in result.stderr
    )


def test_fit_gives_a_daemon_set_a_pod_for_each_node_that_it_selects(cluster):
    cluster.add("a", "full", labels={"pool": "x"})
    cluster.add("cordoned", labels={"pool": "x"}, unschedulable=True)
    cluster.add("other")
    split(cluster, "full")
    (found,) = cluster.fit(workload("probe", 4, kind="DaemonSet", nodeSelector={"pool": "x"}))
    assert (found["replicas"], found["fitting"]) == (3, 2)
    assert reasons(found["others"]).keys() == {"full", "other"}


def test_fit_says_what_it_does_not_check(cluster):
    cluster.add("a")
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    text = cluster("fit", "-f", "-", manifests=[workload("db", 1, volumes=volumes)]).stdout
    assert "Not checked: the pod has a persistent volume." in text


@pytest.mark.parametrize(
    ("arguments", "errors", "message"),
    [
        (["nodes"], {"nodeplacements": 'error: the server doesn\'t have a resource type "x"'}, "chart's CRD"),
        (["nodes"], {"nodeplacements": FORBIDDEN.format("x")}, "the right to list nodeplacements.nearfar"),
        (
            ["nodes"],
            {"nodes": "The connection was refused"},
            "refused\nnearfar: kubectl could not list nodes",
        ),
        (["status", "node-b"], {}, 'no node "node-b"; did you mean "node-a"?'),
        (["status", "bare"], {}, "the node bare has no NodePlacement: it has no agent"),
        (["status", "--", "--raw=/"], {}, "is not a name"),
        (["explain", "a//b"], {}, "is not POD"),
        (["fit", "-f", "/no/such.yaml"], {}, "/no/such.yaml: No such file"),
    ],
)
def test_what_is_missing_is_named(cluster, arguments, errors, message):
    cluster.add("node-a")
    cluster.add("bare", agent=False)
    cluster.options["errors"] = errors
    result = cluster(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_without_kubectl(cluster, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    result = cluster("nodes")
    assert (result.exit_code, result.stderr) == (2, "nearfar: cannot run kubectl: it is not on the PATH\n")


def test_every_json_field_is_documented():
    fields = {x for shape in (NodeRow, PodExplanation, WorkloadFit, NodeFit) for x in shape.__struct_fields__}
    assert fields - set(re.findall(r"`(\w+)`", MANUAL.partition("\n## JSON\n")[2])) == set()


def test_the_manuals_transcripts_are_what_is_printed(cluster, tmp_path, monkeypatch):
    cluster.add("node-1", "node-2", "node-3", labels={"pool": "fast"})
    cluster.agents["node-3"].agent = Agent(state="stopped")
    split(cluster, "node-1")
    cluster.agents["node-1"].start(pod("db", 4, WITHIN_NUMA))
    monkeypatch.chdir(tmp_path)
    Path("db.yaml").write_text(yaml.safe_dump(workload("db", 5, replicas=3)))
    transcripts = re.findall(r"^\$ kubectl nearfar (.*?)\n(.*?)```", MANUAL, re.M | re.S)
    assert len(transcripts) == 2
    for command, printed in transcripts:
        assert cluster(*command.split()).stdout == printed
