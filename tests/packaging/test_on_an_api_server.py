"""The chart's rights and its admission policy, judged by a real API server on loopback. No pod runs."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from agent.kube.access import find_access
from agent.kube.uninstall import delete_node_placements
from tests.lab.host import LabError, eventually, free_port, run
from tests.lab.kubernetes.control_plane import ControlPlane, binaries
from tests.packaging.test_chart import CHART, render
from tests.packaging.test_scheduler_objects import ALONE, NAME, ON, configuration_of, containers_of
from tests.support.fleet import StandInNode, kube_node
from tests.unit.scheduler.descheduler.world import TINY, owned

OPS = "--namespace=ops"
NOT_ITS_OWN = "the agent of a may write only the NodePlacement of that node"


def soon(check):
    return eventually(check, timeout=60, interval=0.2)


def upgrade(plane, *options, **values):
    file = plane.state / "values.json"
    file.write_text(json.dumps(values))
    return plane.helm("upgrade", "nearfar", CHART, OPS, "--reset-values", "--values", file, *options)


def send(plane, verb, *objects, token=None):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    return plane.kubectl(verb, "--filename=-", *([f"--token={token}"] if token else []), stdin=items)


def placement(node, **metadata):
    metadata |= {"name": node, "labels": {"app.kubernetes.io/managed-by": "nearfar"}}
    return {
        "apiVersion": "nearfar.internal/v1alpha1",
        "kind": "NodePlacement",
        "metadata": metadata,
        "format": 1,
    }


def placed(plane):
    return [
        item["metadata"]["name"] for item in plane.get("nodeplacements", "--ignore-not-found=false")["items"]
    ]


def refusal(*arguments, **options):
    try:
        send(*arguments, **options)
    except LabError as error:
        return str(error).partition("\n")[2]
    return ""


def kubeconfig_of(plane, account):
    config = json.loads(plane.kubeconfig("admin"))
    config["users"][0]["user"]["token"] = plane.kubectl(OPS, "create", "token", account).strip()
    (plane.state / account).write_text(json.dumps(config))
    return plane.state / account


@pytest.fixture(scope="module")
def control_plane(tmp_path_factory):
    """With the chart installed as an earlier version left it, and the notes of the upgrade from there."""
    plane = ControlPlane(tmp_path_factory.mktemp("plane"))
    try:
        plane.start()
        upgrade(plane, "--install", "--create-namespace", "--skip-crds")
        notes = upgrade(plane, scheduler=ON)
        plane.kubectl("apply", "--filename", CHART / "crds/nodeplacements.yaml")
        plane.kubectl("wait", "--for=condition=Established", "crd/nodeplacements.nearfar.internal")
        yield plane, notes
    finally:
        plane.stop()


@pytest.fixture
def plane(control_plane):
    yield control_plane[0]
    control_plane[0].kubectl("delete", "nodeplacements", "--all")


@pytest.fixture(scope="module")
def token_of_a(control_plane):
    """What the kubelet gives the agent's pod on the node a."""
    plane, _ = control_plane
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}}
    spec = {"nodeName": "a", "serviceAccountName": "nearfar", "containers": [{"name": "c", "image": "i"}]}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "agent", "namespace": "ops"}, "spec": spec}
    send(plane, "create", node, pod)
    bound = ("--bound-object-kind=Pod", "--bound-object-name=agent")
    return plane.kubectl(OPS, "create", "token", "nearfar", *bound).strip()


def wait_for_the_policy(plane, token):
    """The server takes a moment to load a policy, and a new kind's schema."""

    def enforced():
        plane.kubectl("delete", "nodeplacement", "probe", "--ignore-not-found")
        assert NOT_ITS_OWN in refusal(plane, "create", placement("probe"), token=token)

    soon(enforced)


def test_an_upgrade_says_how_to_add_the_definition_only_while_it_is_missing(control_plane):
    plane, notes = control_plane
    assert "kubectl apply -f packaging/chart/crds/nodeplacements.yaml" in notes
    assert "WARNING" not in upgrade(plane, scheduler=ON)


def test_an_agent_writes_only_its_own_nodes_object(plane, token_of_a):
    wait_for_the_policy(plane, token_of_a)
    send(plane, "create", placement("b"))
    assert NOT_ITS_OWN in refusal(plane, "replace", placement("b") | {"pods": ["x"]}, token=token_of_a)
    assert NOT_ITS_OWN in refusal(plane, "delete", placement("b"), token=token_of_a)
    send(plane, "create", placement("a"), token=token_of_a)
    send(plane, "replace", placement("a") | {"pods": ["x"]}, token=token_of_a)
    assert plane.get("nodeplacement", "a")["pods"] == ["x"]
    plane.kubectl("delete", "nodeplacement", "a", "--wait=false", f"--token={token_of_a}")
    assert placed(plane) == ["b"]


def test_a_token_of_no_pod_writes_nothing(plane, token_of_a):
    wait_for_the_policy(plane, token_of_a)
    token = plane.kubectl(OPS, "create", "token", "nearfar").strip()
    assert "the token names no node" in refusal(plane, "create", placement("a"), token=token)


def test_the_garbage_collector_deletes_the_object_of_a_deleted_node(plane, token_of_a):
    wait_for_the_policy(plane, token_of_a)
    send(plane, "create", {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "gone"}})
    owner = {
        "apiVersion": "v1",
        "kind": "Node",
        "name": "gone",
        "uid": plane.get("node", "gone")["metadata"]["uid"],
    }
    send(plane, "create", placement("gone", ownerReferences=[owner]))
    plane.kubectl("delete", "node", "gone")

    def collected():
        assert placed(plane) == []

    soon(collected)


def test_the_uninstall_hook_may_delete_what_agents_left(plane):
    hook = [
        item
        for (kind, name), item in render(scheduler=ON).items()
        if name == "nearfar-release" and kind not in ("DaemonSet", "Job")
    ]
    foreign = placement("foreign")
    del foreign["metadata"]["labels"]
    send(plane, "create", *hook, placement("b"), foreign)
    assert "403" in asyncio.run(delete_node_placements(find_access(kubeconfig_of(plane, NAME), "-")))
    access = find_access(kubeconfig_of(plane, "nearfar-release"), "-")
    assert asyncio.run(delete_node_placements(access)) is None
    assert placed(plane) == ["foreign"]


def test_kube_scheduler_accepts_its_configuration(plane, tmp_path):
    fit = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    profile = {"pluginConfig": [fit], "percentageOfNodesToScore": 20}
    options = {"leaderElection": {"leaseDuration": "1m"}, "profile": profile}
    given = configuration_of(render(scheduler=ON | {"kubeScheduler": options}))
    given["clientConnection"] = {"kubeconfig": str(kubeconfig_of(plane, NAME))}
    (tmp_path / "given").write_text(json.dumps(given))
    files = (f"--config={tmp_path}/given", f"--write-config-to={tmp_path}/read")
    run(binaries() / "kube-scheduler", "--secure-port=0", *files, timeout=60)
    read = yaml.safe_load((tmp_path / "read").read_text())
    assert read["extenders"][0].items() <= given["extenders"][0].items()
    assert read["leaderElection"]["leaseDuration"] == "1m0s" and "MostAllocated" in str(read["profiles"])


def test_the_extender_alone_has_the_rights_to_evict_a_stranded_pod(plane):
    descheduling = ON | {"afterSeconds": 0}
    ports = {"port": free_port(), "metricsPort": free_port()}
    values = {"scheduler": ALONE | {"extender": ports, "descheduling": descheduling}}
    upgrade(plane, **values)
    stranded = owned("db", nodeName="tiny")
    stranded["spec"]["containers"][0]["image"] = "i"
    del stranded["metadata"]["uid"], stranded["metadata"]["resourceVersion"]
    # Of a kind that the garbage collector does not know, so that it leaves the pod alone.
    stranded["metadata"]["ownerReferences"][0] |= {"apiVersion": "example.test/v1", "uid": "1"}
    send(plane, "create", kube_node("tiny"), kube_node("big"), stranded)
    nodes = StandInNode("tiny", TINY), StandInNode("big")
    assert nodes[0].start(plane.get("pod", "db"))
    send(plane, "create", *(placement(x.name) | x.placement() for x in nodes))

    def evicted():
        assert plane.get("events", "--field-selector=reason=Descheduled")["items"]

    command = [
        Path(sys.executable).with_name("nearfar"),
        *containers_of(render(**values))["extender"]["args"],
    ]
    with subprocess.Popen([*command, "--kubeconfig", kubeconfig_of(plane, NAME)]) as extender:
        try:
            soon(evicted)
        finally:
            extender.terminate()
    assert plane.get("pod", "db")["metadata"]["deletionTimestamp"]
    upgrade(plane, **values)
    record = plane.get(OPS, "lease", "nearfar-descheduler")["metadata"]["annotations"]
    assert "default/ReplicaSet/db" in record["nearfar.internal/evictions"], "an upgrade must keep it"


def test_switching_off_lets_the_agents_take_their_objects_away(plane, token_of_a):
    send(plane, "create", placement("a"), placement("b"))
    upgrade(plane)
    assert "cannot update" in refusal(plane, "replace", placement("a"), token=token_of_a)
    assert NOT_ITS_OWN in refusal(plane, "delete", placement("b"), token=token_of_a)
    plane.kubectl("delete", "nodeplacement", "a", "--wait=false", f"--token={token_of_a}")
    upgrade(plane)
    assert "nodeplacements" not in str(plane.get("clusterrole", "nearfar")["rules"])
    upgrade(plane, scheduler=ON)
