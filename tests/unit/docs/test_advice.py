"""The examples and promises of the pages on operating, security and migrating."""

import json
import re
import shlex
import shutil
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar
from agent.config.model import Settings
from tests.support.kubelet import make_container, make_pod
from tests.support.settings import settings_from_text
from tests.unit.daemon.rig import Rig, eventually
from tests.unit.rules.documented import ROOT, page, yaml_blocks
from topology.cpuset import parse_list

MACHINE = "2x2x2x2"
[MAINTENANCE] = yaml_blocks("operating.md")
LIKE_THE_PEERS, LIKE_THE_KUBELET, ALIGNED = yaml_blocks("migrating.md")


def run(*arguments, **options):
    return CliRunner().invoke(nearfar, list(map(str, arguments)), catch_exceptions=False, **options)


def pod(name, cpu=None, *, namespace="default", annotations=None, **spec):
    """Guaranteed if it has `cpu`, and otherwise BestEffort."""
    resources = {"limits": {"cpu": cpu, "memory": "1Gi"}} if cpu else {}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations or {}},
        "spec": {"containers": [{"name": name, "resources": resources}], **spec},
    }


@pytest.fixture
def plan(tmp_path):
    def plan(config, *pods, options=()):
        (tmp_path / "config.yaml").write_text(config)
        settings = ["--machine", MACHINE, "--config", tmp_path / "config.yaml", *options]
        status = json.loads(run("plan", *settings, "--json", "-", input=json.dumps(pods)).stdout)
        return status | {each["name"]: each for each in status["containers"]}

    return plan


def test_a_change_can_be_tried_on_a_saved_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("node.json").write_text(run("topology", "--machine", "2x2x4x2", "--json").stdout)
    Path("config.yaml").write_text(MAINTENANCE)
    Path("deploy").mkdir()
    shutil.copy(ROOT / "examples/peter-and-the-wolf.yaml", "deploy")
    commands = re.findall(r"^nearfar (.*)$", page("operating.md"), re.MULTILINE)
    assert [run(*shlex.split(command)).exit_code for command in commands] == [0, 0]


def test_the_label_empties_the_socket(plan):
    assert plan(MAINTENANCE, pod("web"))["web"]["cpus"] == "0-15"
    labelled = plan(MAINTENANCE, pod("web"), options=["--node-label", "maintenance=socket-1"])
    assert labelled["web"]["cpus"] == "0-7"


def test_the_settings_that_hold_things_still_exist():
    table = page("operating.md").partition("### Hold things still")[2].partition("\n## ")[0]
    settings = re.findall(r"`(\w+: [^`]+)`", table)
    assert len(settings) == 4
    assert all(settings_from_text(text) != Settings() for text in settings)


def test_the_peers_defaults_can_be_had(plan):
    pods = pod("dns", namespace="kube-system"), pod("web")
    assert [plan("", *pods)[name]["cpus"] for name in ("dns", "web")] == ["0-15", "0-15"]
    placed = plan(LIKE_THE_PEERS, *pods)
    assert placed["dns"]["cpus"] == "0"
    assert placed["web"]["home"].startswith("numa/") and not parse_list(placed["web"]["cpus"]) & 1


def test_the_kubelets_options_can_be_had(plan):
    placed = plan(LIKE_THE_KUBELET + ALIGNED, pod("db", 3), pod("web"))
    held = parse_list(placed["db"]["cpus"]) | parse_list(placed["db"]["parked"])
    assert held in (parse_list("4-7"), parse_list("12-15"))
    assert parse_list(placed["web"]["cpus"]) == parse_list("1-7,9-15") & ~held
    assert len(plan(LIKE_THE_KUBELET + ALIGNED, pod("db", 6))["refused"]) == 1


def test_twice_the_request_with_hidden_threads_gives_a_core_for_each_cpu(plan):
    placed = plan("", pod("db", 4, annotations={"nearfar/hide-hyperthreads": "true"}))
    assert placed["db"]["cpus"] in ("4,6", "8,10", "12,14")


def test_any_tenant_may_tolerate_a_taint(plan):
    config = "zones: [{zone: socket/1, taints: [{key: private, effect: NoExecute}]}]"
    rule = {"nearfar/placement": "web: {nodeName: socket/1, tolerations: [{operator: Exists}]}"}
    assert plan(config, pod("web", annotations=rule))["web"]["cpus"] == "8-15"


def test_a_victim_is_told_who_took_its_cpus(plan):
    placed = plan("", pod("low", 10, priority=1), pod("high", 10, namespace="other", priority=2))
    assert ["other/high/high" in move["reason"] for move in placed["moves"]] == [True]


async def test_a_node_that_the_peer_placed_is_taken_over_without_a_drain():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        devices = f"devices: {{podResourcesSocket: {folder}/kubelet/none.sock}}\n"
        rig.configure(devices + "apply: observe")
        await rig.runtime.listen()
        try:
            pods = make_pod("db"), make_pod("web", qos="Burstable")
            db = await rig.runtime.launch(pods[0], make_container(pods[0], cpu=2000, cpus="6-7", mems="1"))
            web = await rig.runtime.launch(pods[1], make_container(pods[1], cpu=100, cpus="1-3", mems="0"))
            await rig.start()
            rig.configure(devices)
            await eventually(lambda: rig.runtime.cpuset(web) == ("0-5", "0-1"))
            assert (rig.runtime.cpuset(db), rig.report(db).mode) == (("6-7", "1"), "exclusive")
        finally:
            await rig.close()
