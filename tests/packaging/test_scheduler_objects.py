"""The chart's scheduler, and the agents' rights on NodePlacements, as helm renders them."""

import re

import pytest
import yaml
from click.testing import CliRunner

from agent.cli import descheduling
from agent.cli import scheduler as scheduler_command
from agent.cli.main import nearfar
from agent.scheduler.descheduler.options import Descheduling
from tests.packaging.test_chart import CHART, CHECKOUT, helm, on_pool, render, rights
from tests.support.settings import settings_from_text

NAME = "nearfar-scheduler"
ON = {"enabled": True}
ALONE = ON | {"extenderOnly": True}
POLICY = ("ValidatingAdmissionPolicy", "nearfar-own-node")
PAGE = (CHECKOUT / "docs/scheduling.md").read_text()


def publishing(value):
    return {"kubernetes": {"nodePlacement": value}}


def template_of(objects):
    return (objects.get(("Deployment", NAME)) or objects["DaemonSet", NAME])["spec"]["template"]


def containers_of(objects):
    return {container["name"]: container for container in template_of(objects)["spec"]["containers"]}


def configuration_of(objects):
    return yaml.safe_load(objects["ConfigMap", NAME]["data"]["kube-scheduler.yaml"])


def options_of(objects):
    verb, *arguments = containers_of(objects)["extender"]["args"]
    assert verb == "scheduler"
    with scheduler_command.command.make_context(verb, arguments) as context:
        return descheduling.gathered(context.params)


def notes(**values):
    done = helm("install", "nearfar", CHART, "--dry-run=client", values=values)
    assert done.returncode == 0, done.stderr
    return done.stdout.partition("\nNOTES:")[2]


@pytest.fixture(scope="module")
def own():
    return render(scheduler=ON)


@pytest.fixture(scope="module")
def alone():
    return render(scheduler=ALONE)


def test_nothing_of_it_is_there_by_default():
    objects = render()
    assert not re.search("nodeplacement|node-placement|scheduler", yaml.dump(list(objects.values())), re.I)
    assert render(scheduler=None, admissionPolicy=None, viewerRole=None) == objects


@pytest.mark.parametrize(
    ("values", "elsewhere", "on_the_pool"),
    [
        ({"config": publishing(False)}, False, False),
        ({"config": {"overrides": [on_pool(**publishing(None))]}}, False, False),
        ({"config": publishing(True)}, True, True),
        ({"config": {"overrides": [on_pool(**publishing(True))]}}, False, True),
        ({"scheduler": ALONE, "config": {"kubernetes": None}}, True, True),
        ({"scheduler": ON, "config": {"overrides": [on_pool(**publishing(False))]}}, True, False),
        (
            {"scheduler": ON, "config": publishing(False) | {"overrides": [on_pool(**publishing(True))]}},
            False,
            True,
        ),
    ],
)
def test_the_rights_and_the_policy_are_there_if_some_agent_publishes(values, elsewhere, on_the_pool):
    objects = render(**values)
    text = objects["ConfigMap", "nearfar"]["data"]["config.yaml"]
    settings = [settings_from_text(text, labels).kubernetes for labels in ({}, {"pool": "db"})]
    assert [each.node_placement for each in settings] == [elsewhere, on_the_pool]
    somewhere = elsewhere or on_the_pool
    assert rights(objects).get("nodeplacements") == (
        ["get", "create", "update", "delete"] if somewhere else None
    )
    assert (POLICY in objects) == (("ClusterRole", "nearfar-release") in objects) == somewhere


@pytest.mark.parametrize(
    ("version", "tag", "has_policy"),
    [
        ("v1.29.15-eks-4096722", "v1.29.15", False),
        ("v1.30.0-gke.1167000", "v1.30.0", True),
        ("1.34.3+k3s1", "v1.34.3", True),
        ("1.31", "v1.31.0", True),
    ],
)
def test_the_image_and_the_policy_follow_the_clusters_version(version, tag, has_policy):
    text = helm("template", "nearfar", CHART, f"--kube-version={version}", values={"scheduler": ON}).stdout
    assert f'image: "registry.k8s.io/kube-scheduler:{tag}"' in text
    assert ("kind: ValidatingAdmissionPolicy" in text) == has_policy


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"scheduler": ON, "config": publishing(False)}, "config.kubernetes.nodePlacement is false"),
        ({"scheduler": ON | {"name": "default-scheduler"}}, "set scheduler.extenderOnly"),
        ({"scheduler": ON | {"extender": {"port": 9849}}}, "must differ"),
        ({"scheduler": ON | {"extender": {"port": 10259}}}, "10259, which kube-scheduler uses"),
        ({"scheduler": ALONE | {"extender": {"metricsPort": 9847}}}, "9847, which the agent uses"),
        ({"scheduler": ON | {"extender": None}}, "--reset-then-reuse-values"),
        ({"scheduler": {"extender": {"weight": 0}}}, "weight"),
        ({"scheduler": {"kubeScheduler": {"leaderElection": {"leaseDuration": 30}}}}, "leaseDuration"),
        ({"scheduler": {"kubeScheduler": {"extraArgs": "--v=4"}}}, "extraArgs"),
        ({"scheduler": {"kubeScheduler": {"extraArgs": ["v=4"]}}}, "extraArgs"),
        ({"scheduler": {"descheduling": ON}}, "needs scheduler.enabled"),
        ({"scheduler": {"descheduling": {"afterSeconds": -1}}}, "afterSeconds"),
        ({"scheduler": {"enable": True}}, "enable"),
    ],
)
def test_a_mistake_is_refused_by_name(values, words):
    done = helm("template", "nearfar", CHART, values=values)
    assert done.returncode != 0 and words in done.stderr


def test_a_cluster_without_the_configurations_version_is_refused():
    done = helm("template", "nearfar", CHART, "--kube-version=1.24.17", values={"scheduler": ON})
    assert done.returncode != 0 and "needs Kubernetes 1.25" in done.stderr


def test_kube_scheduler_calls_where_the_extender_listens():
    objects = render(scheduler=ON | {"extender": {"port": 2000, "metricsPort": 2001}})
    options, [extender] = options_of(objects), configuration_of(objects)["extenders"]
    assert (options["listen"], extender["urlPrefix"]) == (("127.0.0.1", 2000), "http://127.0.0.1:2000")
    assert options["metrics_address"] == (None, 2001)
    assert containers_of(objects)["extender"]["ports"] == [{"name": "metrics", "containerPort": 2001}]


def test_it_holds_a_lease_of_its_own(own):
    election = configuration_of(own)["leaderElection"]
    assert election == {"leaderElect": True, "resourceName": NAME, "resourceNamespace": "ops"}
    assert own["Role", NAME]["rules"][0]["resourceNames"] == [NAME]
    assert own["Lease", NAME]["metadata"]["namespace"] == "ops"


def test_it_restarts_when_its_configuration_changes_and_only_then(own):
    assert template_of(render(scheduler=ON | {"extender": {"weight": 7}})) != template_of(own)
    assert template_of(render(scheduler=ON | {"replicas": 3}, config={"apply": "runtime"})) == template_of(
        own
    )


def test_its_containers_are_confined_and_probed(own, alone):
    for objects in (own, alone):
        pod = template_of(objects)["spec"]
        assert pod["securityContext"]["runAsNonRoot"] and "hostPath" not in yaml.dump(pod)
        for container in pod["containers"]:
            context = container["securityContext"]
            assert context["capabilities"] == {"drop": ["ALL"]} and context["readOnlyRootFilesystem"]
            ports = {container[f"{x}Probe"]["httpGet"]["port"] for x in ("startup", "liveness", "readiness")}
            assert ports == {container["ports"][0]["name"]}


def test_the_quota_covers_its_priority_class(own):
    [scope] = own["ResourceQuota", "nearfar"]["spec"]["scopeSelector"]["matchExpressions"]
    assert scope["values"] == ["system-node-critical", "system-cluster-critical"]


def test_one_replica_gets_no_budget(own):
    assert ("PodDisruptionBudget", NAME) in own.keys() - render(scheduler=ON | {"replicas": 1}).keys()


def test_the_extender_alone_is_on_the_control_planes_loopback_without_a_schedulers_rights(alone):
    pod = template_of(alone)["spec"]
    assert pod["hostNetwork"] and list(containers_of(alone)) == ["extender"]
    assert "node-role.kubernetes.io/control-plane" in yaml.dump(pod["affinity"])
    assert [options_of(alone)[key][0] for key in ("listen", "metrics_address")] == ["127.0.0.1"] * 2
    kinds = {kind for kind, name in alone if name.startswith(NAME)}
    assert kinds == {"ServiceAccount", "ClusterRole", "ClusterRoleBinding", "DaemonSet"}
    assert "system:kube-scheduler" not in yaml.dump(list(alone.values()))


@pytest.mark.parametrize("scheduler", [ON, ALONE])
def test_an_affinity_and_tolerations_replace_the_defaults(scheduler):
    where = {"affinity": {"podAffinity": {}}, "tolerations": [{"key": "infra", "operator": "Exists"}]}
    pod = template_of(render(scheduler=scheduler | where))["spec"]
    assert {key: pod[key] for key in where} == where


def test_descheduling_has_no_flag_and_no_right_until_it_is_on(own):
    assert "descheduling" not in options_of(own)
    assert "deschedul" not in yaml.dump(list(own.values()))
    assert render(scheduler=ON | {"descheduling": {"dryRun": True}}) == own


@pytest.mark.parametrize(
    ("values", "wanted", "writes"),
    [
        ({}, {}, {"pods/eviction", "events", "leases"}),
        (
            {"dryRun": True, "afterSeconds": 86400, "intervalSeconds": 0.5, "retries": 0},
            {"dry_run": True, "after": 86400, "interval": 0.5, "retries": 0},
            {"pods/eviction"},
        ),
    ],
)
def test_descheduling_gets_its_values_and_its_rights(values, wanted, writes):
    objects = render(scheduler=ON | {"descheduling": ON | values})
    assert options_of(objects)["descheduling"] == Descheduling(lease="ops/nearfar-descheduler", **wanted)
    rules = [
        rule for kind in ("ClusterRole", "Role") for rule in objects[kind, "nearfar-descheduler"]["rules"]
    ]
    assert {rule["resources"][0] for rule in rules if {"create", "update"} & set(rule["verbs"])} == writes


def test_the_notes_and_the_docs_give_the_charts_own_stanza():
    whole = configuration_of(render(scheduler=ON | {"extender": {"ignorable": True}}))
    stanza = {key: whole[key] for key in ("percentageOfNodesToScore", "extenders")}
    assert yaml.safe_load(re.search(r"  percentageOf.*", notes(scheduler=ALONE), re.DOTALL)[0]) == stanza
    documented = yaml.safe_load(re.search(r"```yaml\n(apiVersion: kubescheduler.*?)```", PAGE, re.DOTALL)[1])
    assert documented.items() >= stanza.items()


def test_the_notes_of_an_install_warn_only_when_the_agents_are_not_confined():
    assert "can change every node's" in notes(scheduler=ON, admissionPolicy={"enabled": False})
    assert "WARNING" not in notes(scheduler=ON)


def test_the_viewers_role_only_reads_and_is_bound_to_nobody():
    objects = render(viewerRole=ON)
    assert objects.keys() - render().keys() == {("ClusterRole", "nearfar-viewer")}
    [rule] = objects["ClusterRole", "nearfar-viewer"]["rules"]
    assert (rule["resources"], rule["verbs"]) == (["nodeplacements"], ["get", "list", "watch"])


def test_both_linters_accept_it():
    assert helm("lint", "--strict", CHART, values={"scheduler": ON}).returncode == 0
    done = helm("template", "nearfar", CHART, values={"scheduler": ON})
    result = CliRunner().invoke(nearfar, ["lint", "-"], input=done.stdout)
    assert (result.exit_code, "1 ConfigMap checked: nothing found" in result.stdout) == (0, True), (
        result.output
    )


def test_the_longest_release_name_fits():
    names = [
        name
        for kind, name in render("x" * 53, scheduler=ON | {"descheduling": ON})
        if kind != "ClusterRoleBinding"
    ]
    assert max(map(len, names)) <= 63


def test_the_docs_name_every_value():
    values = yaml.safe_load((CHART / "values.yaml").read_text())["scheduler"]
    groups = ("extender", "kubeScheduler", "descheduling")
    names = [f"{group}.{key}" for group in groups for key in values.pop(group)]
    assert [name for name in [*names, *values] if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize("extra", [["--feature-gates=A=true,B=false", "--vmodule=a: #b"], [], None])
def test_extra_arguments_follow_kube_schedulers_own(own, extra):
    objects = render(scheduler=ON | {"kubeScheduler": {"extraArgs": extra}})
    usual, given = (containers_of(x)["kube-scheduler"]["command"] for x in (own, objects))
    assert given == usual + (extra or [])


def test_the_extender_may_watch_claims(own, alone):
    wanted = {"apiGroups": [""], "resources": ["persistentvolumeclaims"], "verbs": ["list", "watch"]}
    assert all(wanted in objects["ClusterRole", NAME]["rules"] for objects in (own, alone))


@pytest.mark.parametrize(
    ("scheduler", "overrides"), [(ON, []), ({}, [on_pool(**publishing(True))])], ids=["all", "a pool"]
)
def test_an_agent_that_publishes_may_watch_pods_without_priorities(scheduler, overrides):
    config = {"kubernetes": {"priorities": False}, "overrides": overrides}
    granted = rights(render(scheduler=scheduler, config=config))
    assert (granted["pods"], granted.get("poddisruptionbudgets")) == (["list", "watch"], None)
