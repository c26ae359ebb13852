"""The chart, as helm renders it. `make packaging-test` runs these."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from agent.cli import run
from agent.cli.main import nearfar
from agent.config.checks import SHIPPED_PROFILES
from agent.rules.labels import KNOWN_KEYS
from tests.support.settings import settings_from_text

CHECKOUT = Path(__file__).parents[2]
CHART = CHECKOUT / "packaging/chart"


def helm(*arguments, values=None):
    command = ["helm", *arguments, "--values=-"]
    return subprocess.run(command, input=json.dumps(values or {}), capture_output=True, text=True)


def render(release="nearfar", **values):
    done = helm("template", release, CHART, "--namespace=ops", values=values)
    assert done.returncode == 0, done.stderr
    return {
        (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(done.stdout) if item
    }


def pod_of(objects, name="nearfar"):
    return objects["DaemonSet", name]["spec"]["template"]["spec"]


def agent_of(objects):
    return pod_of(objects)["containers"][0]


def rights(objects):
    return {rule["resources"][0]: rule["verbs"] for rule in objects["ClusterRole", "nearfar"]["rules"]}


@pytest.fixture(scope="module")
def defaults():
    return render()


def test_it_lints():
    done = helm("lint", "--strict", CHART)
    assert done.returncode == 0, done.stdout


def test_its_version_is_the_projects():
    version = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert (chart["version"], chart["appVersion"]) == (version, version)
    assert agent_of(render())["image"] == f"localhost/nearfar:{version}"
    assert [x.name for x in (CHECKOUT / "docs").glob("*.md") if f"nearfar:{version}" in x.read_text()] == []


def test_the_agent_is_node_critical_and_goes_everywhere(defaults):
    pod = pod_of(defaults)
    assert (pod["priorityClassName"], pod["tolerations"]) == (
        "system-node-critical",
        [{"operator": "Exists"}],
    )
    assert defaults["DaemonSet", "nearfar"]["spec"]["updateStrategy"]["rollingUpdate"]["maxSurge"] == 0
    assert agent_of(defaults)["readinessProbe"]["httpGet"]["path"] == "/readyz"


def test_every_container_is_confined(defaults):
    pods = [
        item["spec"]["template"]["spec"] for item in defaults.values() if "template" in item.get("spec", {})
    ]
    contexts = {
        container["name"]: container["securityContext"]
        for pod in pods
        for container in pod.get("initContainers", []) + pod["containers"]
    }
    assert {name: context["capabilities"] for name, context in contexts.items()} == {
        "nearfar": {"drop": ["ALL"], "add": ["NET_ADMIN"]},
        **{name: {"drop": ["ALL"]} for name in ("release", "done", "wait")},
    }
    for context in contexts.values():
        assert context["readOnlyRootFilesystem"] and context["allowPrivilegeEscalation"] is False
        assert "privileged" not in context
    assert not any(pod.get("hostPID") or pod.get("hostIPC") for pod in pods)


def test_only_two_mounts_are_writable(defaults):
    writable = [
        mount["mountPath"] for mount in agent_of(defaults)["volumeMounts"] if not mount.get("readOnly")
    ]
    assert writable == ["/run/nearfar", "/host/sys/fs/cgroup"]


def test_the_optional_mounts_and_the_capability_can_be_left_out():
    objects = render(host={"kubeletDirectory": "", "networkNamespaces": "", "mountTable": ""})
    needed = ["config", "state", "nri", "sysfs", "cgroups"]
    assert [volume["name"] for volume in pod_of(objects)["volumes"]] == needed
    assert [mount["name"] for mount in agent_of(objects)["volumeMounts"]] == needed
    assert agent_of(objects)["securityContext"]["capabilities"] == {"drop": ["ALL"]}
    assert objects["ConfigMap", "nearfar"]["data"]["config.yaml"] == "{}\n"


@pytest.mark.parametrize(
    ("host", "probed"),
    [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("0.0.0.0", None), ("::", None)],
)
def test_the_agent_understands_its_arguments(monkeypatch, host, probed):
    agent = agent_of(render(metrics={"host": host, "port": 2000}, host={"nriSocket": "/run/k3s/other.sock"}))
    for variable in agent["env"]:
        monkeypatch.setenv(variable["name"], variable.get("value", "given"))
    given = run.command.make_context("run", agent["args"][1:]).params
    assert (given["metrics_address"], given["node_name"]) == ((host, 2000), "given")
    assert agent["livenessProbe"]["httpGet"].get("host") == probed
    mounts = [Path(mount["mountPath"]) for mount in agent["volumeMounts"]]
    assert given["sysfs"] in mounts and given["cgroup_root"] in mounts
    assert all(given[key].parent in mounts for key in ("config", "nri_socket", "status_socket"))
    assert given["nri_socket"].name == "other.sock"


def test_the_configuration_reaches_the_agent_and_restarts_nothing(defaults):
    override = {"nodeSelector": {"pool": "db"}, "reserved": {"cpus": "0-3"}}
    objects = render(config={"devices": {"weight": 3}, "reserved": {"count": 2}, "overrides": [override]})
    text = objects["ConfigMap", "nearfar"]["data"]["config.yaml"]
    settings = settings_from_text(text, {})
    assert (settings.reserved.count, settings.devices.weight) == (2, 3)
    assert settings.devices.mount_table in [mount["mountPath"] for mount in agent_of(objects)["volumeMounts"]]
    assert settings_from_text(text, {"pool": "db"}).reserved.cpus == "0-3"
    assert objects["DaemonSet", "nearfar"] == defaults["DaemonSet", "nearfar"]


def test_rights_follow_the_configuration(defaults):
    watch = ["list", "watch"]
    assert rights(defaults) == {
        "nodes": watch,
        "pods": watch,
        "poddisruptionbudgets": watch,
        "events": ["create", "patch"],
        "noderesourcetopologies": ["get", "create", "update", "delete"],
    }
    off = {"kubernetes": {"priorities": False, "events": False, "nodeResourceTopology": False}}
    assert rights(render(config=off)) == {"nodes": watch, "noderesourcetopologies": ["get", "delete"]}
    somewhere = [
        {"nodeSelector": {"pool": "db"}, "kubernetes": {"events": True}},
        {"nodeSelector": {"a": "b"}},
    ]
    assert set(rights(render(config=off | {"overrides": somewhere}))) == {
        "nodes",
        "events",
        "noderesourcetopologies",
    }


@pytest.mark.parametrize(
    "config", [{"kubernetes": None}, {"kubernetes": {"events": None}}, {"overrides": None}]
)
def test_a_null_in_the_configuration_means_the_default(defaults, config):
    assert rights(render(config=config)) == rights(defaults)


@pytest.mark.parametrize(
    ("devices", "table"),
    [
        (None, "/host/mountinfo"),
        ({"mountTable": None}, "/host/mountinfo"),
        ({"mountTable": "/other"}, "/other"),
    ],
)
def test_the_hosts_mount_table_is_used_unless_another_is_named(devices, table):
    text = render(config={"devices": devices})["ConfigMap", "nearfar"]["data"]["config.yaml"]
    assert settings_from_text(text, {}).devices.mount_table == table


def test_the_release_runs_only_on_uninstall_and_on_the_agents_nodes():
    objects = render(nodeSelector={"pool": "db"}, image={"pullSecrets": ["registry"]})
    for (_, name), item in objects.items():
        hook = item["metadata"].get("annotations", {}).get("helm.sh/hook")
        assert hook == ("pre-delete" if name == "nearfar-release" else None)
    agent, release = pod_of(objects), pod_of(objects, "nearfar-release")
    assert all(agent[key] == release[key] for key in ("nodeSelector", "tolerations", "imagePullSecrets"))
    assert {name for _, name in render(releaseOnUninstall={"enabled": False})} == {"nearfar"}


@pytest.mark.parametrize(
    ("image", "name"),
    [
        pytest.param({"repository": "r.test/n", "tag": "7"}, "r.test/n:7", id="tag"),
        pytest.param(
            {"tag": "7", "digest": "sha256:" + "0" * 64}, "localhost/nearfar@sha256:" + "0" * 64, id="digest"
        ),
    ],
)
def test_the_image_is_named(image, name):
    assert agent_of(render(image=image))["image"] == name


def test_the_longest_release_name_fits():
    assert max(len(name) for _, name in render("x" * 53)) <= 63


@pytest.mark.parametrize(
    ("values", "named"),
    [
        pytest.param({"imag": {}}, "imag", id="unknown value"),
        pytest.param({"metrics": {"port": 80}}, "port", id="port that needs a capability"),
        pytest.param({"maxUnavailable": 0}, "maxUnavailable", id="rollout that cannot start"),
        pytest.param({"host": {"nriSocket": "nri.sock"}}, "nriSocket", id="relative path"),
        pytest.param({"config": {"aply": "observe"}}, "aply", id="unknown setting"),
        pytest.param({"config": {"defaultProfile": "pakc"}}, "defaultProfile", id="unknown profile"),
        pytest.param({"config": {"trustedNamespaces": ["[a"]}}, "trustedNamespaces", id="malformed glob"),
        pytest.param({"config": {"overrides": [{"apply": "observe"}]}}, "nodeSelector", id="bare override"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    done = helm("template", "nearfar", CHART, values=values)
    assert done.returncode != 0 and "schema" in done.stderr and named in done.stderr


def on_pool(**settings):
    return {"nodeSelector": {"pool": "db"}, **settings}


@pytest.mark.parametrize(
    "config",
    [
        {"profiles": {"tight": {}}, "defaultProfile": "tihgt"},
        {"overrides": [on_pool(defaultProfile="tihgt")]},
        {"overrides": [on_pool(defaultProfile="tihgt"), on_pool(profiles={"tihgt": {}})]},
    ],
)
def test_a_default_profile_must_exist(config):
    done = helm("template", "nearfar", CHART, values={"config": config})
    assert done.returncode != 0 and 'there is no profile "tihgt"' in done.stderr


def policy(name="db", **placement):
    return {"name": name, "select": {}, "placement": placement}


@pytest.mark.parametrize(
    "config",
    [
        {"policies": [policy(within="nuna")]},
        {"policies": [policy(nodeSelector={"nuna": "1"})]},
        {"overrides": [on_pool(policies=[policy(own="nuna")])]},
    ],
)
def test_a_policy_must_name_labels_that_some_cpu_has(config):
    done = helm("template", "nearfar", CHART, values={"config": config})
    assert done.returncode != 0 and 'no CPU has the label "nuna"' in done.stderr


def test_a_policy_may_name_every_built_in_label_and_those_of_an_override():
    policies = [policy(f"p{n}", within=key) for n, key in enumerate((*KNOWN_KEYS, "tier"))]
    zones = [{"cpus": "1", "labels": {"tier": "fast"}}]
    render(config={"policies": policies, "overrides": [on_pool(zones=zones)]})


def test_the_first_rollout_of_the_manual_places_only_on_labelled_nodes():
    page = (CHECKOUT / "docs/install.md").read_text()
    values = yaml.safe_load(re.search(r"```yaml\n(# values.yaml.*?)```", page, re.DOTALL)[1])
    text = render(**values)["ConfigMap", "nearfar"]["data"]["config.yaml"]
    assert [settings_from_text(text, x).apply for x in ({}, {"nearfar": "active"})] == ["release", "cgroup"]


def test_shipped_and_earlier_profiles_can_be_the_default():
    overrides = [on_pool(defaultProfile=name) for name in (*SHIPPED_PROFILES, "base", None)]
    overrides += [on_pool(profiles={"tight": {}}), on_pool(defaultProfile="tight")]
    objects = render(config={"profiles": {"base": {}}, "overrides": overrides})
    text = objects["ConfigMap", "nearfar"]["data"]["config.yaml"]
    assert settings_from_text(text, {"pool": "db"}).default_profile == "tight"


@pytest.mark.parametrize(
    ("config", "status", "words"),
    [
        ({}, 0, "and 1 ConfigMap checked: nothing found"),
        ({"reserved": {"cpus": "3-1"}}, 1, "runs backwards"),
        ({"profiles": {"p": {"scorers": {"afinity": 1}}}}, 1, 'did you mean "affinity"?'),
        (
            {
                "overrides": [
                    on_pool(profiles={"db": {}}),
                    {"nodeSelector": {"a": "b"}, "defaultProfile": "db"},
                ]
            },
            1,
            'there is no profile "db"',
        ),
    ],
)
def test_lint_finds_what_helm_cannot(config, status, words):
    done = helm("template", "placer", CHART, values={"config": config})
    result = CliRunner().invoke(nearfar, ["lint", "-"], input=done.stdout)
    assert (result.exit_code, words in result.stdout) == (status, True), result.output


def test_a_system_priority_class_gets_a_quota_outside_kube_system(defaults):
    [scope] = defaults["ResourceQuota", "nearfar"]["spec"]["scopeSelector"]["matchExpressions"]
    assert scope == {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
    assert ("ResourceQuota", "nearfar") not in render(priorityClassName="high")
    in_kube_system = helm("template", "nearfar", CHART, "--namespace=kube-system").stdout
    assert "DaemonSet" in in_kube_system and "ResourceQuota" not in in_kube_system


def test_another_kubelet_directory_appears_where_the_agent_looks(defaults):
    objects = render(host={"kubeletDirectory": "/var/lib/k0s/kubelet"})
    paths = [volume.get("hostPath", {}).get("path", "") for volume in pod_of(objects)["volumes"]]
    assert {str(Path(path).parent) for path in paths if "kubelet" in path} == {"/var/lib/k0s/kubelet"}
    assert agent_of(objects)["volumeMounts"] == agent_of(defaults)["volumeMounts"]


@pytest.mark.parametrize("page", ["install.md", "kubernetes.md", "monitoring.md"])
def test_the_values_that_the_docs_show_render(page):
    examples = re.findall(
        r"```yaml\n(# values\.yaml\n.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL
    )
    assert examples
    for example in examples:
        objects = render(**yaml.safe_load(example))
        assert settings_from_text(objects["ConfigMap", "nearfar"]["data"]["config.yaml"], {})


def test_the_docs_name_every_value():
    page = (CHECKOUT / "docs/install.md").read_text()
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    grouped = ("image", "metrics", "host", "releaseOnUninstall", "admissionPolicy", "viewerRole")
    names = [f"{group}.{key}" for group in grouped for key in values.pop(group)] + list(values)
    assert [name for name in names if f"`{name}`" not in page] == []


def test_a_policy_in_the_values_is_checked_and_reaches_the_agent():
    policy = {"name": "db", "select": {"labels": {"app": "pg"}}, "placement": {"nodeName": "numa/2"}}
    policy["preferences"] = {"exclusive": True}
    everybody = {"name": "all", "select": {}, "placement": {"wholeCores": True}}
    text = render(config={"policies": [policy, everybody]})["ConfigMap", "nearfar"]["data"]["config.yaml"]
    assert [each.name for each in settings_from_text(text).policies] == ["db", "all"]
    slip = {"config": {"policies": [policy | {"placement": {"whitin": "numa"}}]}}
    assert "whitin" in helm("template", "nearfar", CHART, values=slip).stderr


INTERRUPT_MOUNTS = {"/host/proc/irq", "/host/run"}
CLASS_MOUNTS = {"/host/sys/devices/system/cpu"}
ON_SOME_NODES = {"overrides": [{"nodeSelector": {"a": "b"}, "quiet": {"allowed": "full"}}]}


@pytest.mark.parametrize(
    ("values", "admin", "mounts"),
    [
        ({"config": {"quiet": {"default": "none", "allowed": "none"}}}, False, set()),
        ({"config": {"quiet": {"allowed": "processes"}}}, True, set()),
        ({"config": {"quiet": {"default": "interrupts"}}}, True, INTERRUPT_MOUNTS),
        ({"config": ON_SOME_NODES}, True, INTERRUPT_MOUNTS),
        ({"config": {"cpuClasses": {"fast": {"governor": "performance"}}}}, False, CLASS_MOUNTS),
        ({"host": {"keepQuietMounts": True}}, False, INTERRUPT_MOUNTS | CLASS_MOUNTS),
    ],
)
def test_quiet_cpus_are_granted_only_what_they_need(defaults, values, admin, mounts):
    agent, plain = agent_of(render(**values)), agent_of(defaults)
    added = [mount["mountPath"] for mount in agent["volumeMounts"] if mount not in plain["volumeMounts"]]
    assert set(added) == mounts
    assert agent["securityContext"]["capabilities"]["add"] == ["NET_ADMIN", *["SYS_ADMIN"] * admin]
    assert "privileged" not in agent["securityContext"]
