import json
from pathlib import Path

import pytest
import yaml

from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs

ROOT = Path(__file__).parents[3]
MACHINE = "sockets=2,nodes=2,cores=4,threads=2"
DEMO = ("plan", "--machine", MACHINE, ROOT / "examples/peter-and-the-wolf.yaml")


def pod(name, cpu, placement=None):
    resources = {"limits": {"cpu": cpu, "memory": "1Gi"}}
    annotations = {"nearfar/placement": f"main: {placement}"} if placement else {}
    manifest = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {"containers": [{"name": "main", "image": "app", "resources": resources}]},
    }
    return yaml.safe_dump(manifest, explicit_start=True)


TWO = pod("db", 2, "{nodeName: numa/2}") + pod("huge", 9, "{within: numa}")


@pytest.fixture
def plan(nearfar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda manifests, *options: nearfar("plan", "--machine", MACHINE, *options, "-", input=manifests)


def test_the_picture_in_the_readme_is_current(nearfar):
    assert nearfar(*DEMO, "--svg", "-").stdout == (ROOT / "docs/images/plan.svg").read_text(), (
        "run `make pictures`"
    )


def test_the_demo_fits_a_terminal(nearfar):
    result = nearfar(*DEMO)
    assert (result.exit_code, result.stderr) == (0, "")
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert all(f"  {name} " in result.stdout for name in ("peter", "sheep", "wolf"))


def test_json_has_the_placed_and_the_refused(plan):
    result = plan(TWO, "--json")
    report = json.loads(result.stdout)
    ((db,), (huge,)) = report["containers"], report["refused"]
    assert result.exit_code == 1
    assert (db["namespace"], db["pod"], db["name"], db["local_mems"], db["warnings"]) == (
        "default",
        "db",
        "main",
        "2",
        [],
    )
    assert db["cpus"] == db["exclusive"]
    assert parse_list(db["cpus"]) & parse_list("16-23")
    assert (huge["pod"], huge["name"]) == ("huge", "main")
    assert "0 of 4 NUMA nodes" in huge["reason"]
    assert "explanations" not in report


@pytest.mark.parametrize(
    ("options", "pods", "has_map"),
    [
        pytest.param(["--explain"], ["db", "huge"], True, id="all"),
        pytest.param(["--explain-only", "default/db/main"], ["db"], False, id="one"),
        pytest.param(["--explain-only", "huge"], ["huge"], False, id="a refused one"),
    ],
)
def test_explain(plan, options, pods, has_map):
    assert [each["pod"] for each in json.loads(plan(TWO, "--json", *options).stdout)["explanations"]] == pods
    text = plan(TWO, *options).stdout
    assert ("default/db/main runs on" in text, "default/huge/main was refused" in text, "╭" in text) == (
        "db" in pods,
        "huge" in pods,
        has_map,
    )


def test_the_machine_is_this_one_unless_named(nearfar, tmp_path):
    write_sysfs(synthetic_machine("cores=3"), tmp_path)
    result = nearfar("plan", "--json", "-", input=pod("db", 1), env={"NEARFAR_SYSFS": str(tmp_path)})
    assert json.loads(result.stdout)["machine"]["cpus"] == "0-2"


def test_the_configuration_and_its_overrides_count(plan):
    Path("config.yaml").write_text(
        'reserved: {cpus: "1"}\noverrides: [{nodeSelector: {pool: db}, reserved: {cpus: "2"}}]'
    )
    reports = [
        json.loads(plan(pod("db", 1), "--json", "--config", "config.yaml", *labels).stdout)
        for labels in ([], ["--node-label", "pool=db"])
    ]
    assert [report["reserved"] for report in reports] == ["1", "2"]


def test_the_configuration_may_be_standard_input(nearfar):
    result = nearfar(*DEMO, "--json", "--config", "-", input="reserved: {cpus: 5}")
    assert json.loads(result.stdout)["reserved"] == "5"


def test_warnings_about_manifests_stay_out_of_the_json(plan):
    result = plan(pod("db", 1) + "  priorityClassName: gold\n", "--json")
    assert (result.exit_code, len(json.loads(result.stdout)["containers"])) == (0, 1)
    assert result.stderr.startswith("nearfar: warning: ")
    assert "gold" in result.stderr


@pytest.mark.parametrize(
    ("manifests", "options", "message"),
    [
        pytest.param("kind: [", [], "line 1", id="not YAML"),
        pytest.param(TWO, ["absent.yaml"], "absent.yaml", id="no file"),
        pytest.param(TWO, ["--config", "absent.yaml"], "absent.yaml", id="no configuration"),
        pytest.param(TWO, ["--config", "typo.yaml"], "sharedLevel", id="bad configuration"),
        pytest.param(TWO, ["--node-label", "pool"], "KEY=VALUE", id="bad label"),
        pytest.param(
            TWO, ["--explain-only", "default/db/mian"], "did you mean default/db/main?", id="bad name"
        ),
    ],
)
def test_unusable_input_leaves_the_old_picture(plan, manifests, options, message):
    Path("typo.yaml").write_text("sharedLevle: numa\n")
    Path("plan.svg").write_text("old")
    result = plan(manifests, "--svg", "plan.svg", *options)
    assert (result.exit_code, result.stdout, Path("plan.svg").read_text()) == (2, "", "old")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("annotations", "code", "text"),
    [
        ({"nearfar/placement": "'*': {within: numa}"}, 1, "with a hard rule the limit is 32"),
        ({"nearfar/affinity": "c0: [c1]"}, 0, "weighted rules between containers are ignored"),
    ],
)
def test_a_pod_with_too_many_containers(plan, annotations, code, text):
    manifest = yaml.safe_load(pod("many", 1))
    manifest["metadata"]["annotations"] = annotations
    manifest["spec"]["containers"] = [{"name": f"c{n}"} for n in range(300)]
    result = plan(yaml.safe_dump(manifest))
    words = " ".join(result.stdout.split())
    assert result.exit_code == code
    assert text in words
    assert "the pod has 300 containers" in words
