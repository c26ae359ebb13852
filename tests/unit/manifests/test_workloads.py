from dataclasses import replace

import pytest

from agent.manifests.objects import ManifestError
from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from tests.unit.manifests.samples import controller, obj, pod, read
from topology.machine import Device
from topology.synthetic import synthetic_machine


def names(manifests):
    return [planned.pod.name for planned in manifests.pods]


def owned(child, kind, name):
    child["metadata"]["ownerReferences"] = [{"kind": kind, "name": name, "controller": True}]
    return child


@pytest.mark.parametrize(
    ("workload", "expected", "owner"),
    [
        (controller("Deployment"), ["web-0"], "ReplicaSet/web-"),
        (controller("ReplicaSet", replicas=2), ["web-0", "web-1"], "ReplicaSet/web"),
        (controller("StatefulSet", replicas=2, ordinals={"start": 3}), ["web-3", "web-4"], "StatefulSet/web"),
        (controller("DaemonSet"), ["web-0"], "DaemonSet/web"),
        (controller("Job", parallelism=5, completions=2), ["web-0", "web-1"], "Job/web"),
        (
            obj("CronJob", "web", spec={"jobTemplate": controller("Job", parallelism=2)}),
            ["web-0", "web-1"],
            "Job/web",
        ),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_replicas(tmp_path, workload, expected, owner):
    manifests = read(tmp_path, workload)
    assert (names(manifests), manifests.warnings) == (expected, [])
    (found,) = {planned.pod.info.owner for planned in manifests.pods}
    assert found.startswith(owner)
    assert len({planned.containers[0].id for planned in manifests.pods}) == len(expected)


@pytest.mark.parametrize(
    "workload",
    [
        controller("Deployment", replicas=0),
        controller("Job", suspend=True),
        pod() | {"status": {"phase": "Succeeded"}},
        controller("Job") | {"status": {"conditions": [{"type": "Failed", "status": "True"}]}},
    ],
    ids=["scaled to zero", "suspended", "finished", "failed"],
)
def test_no_pods(tmp_path, workload):
    manifests = read(tmp_path, workload)
    assert (manifests.pods, manifests.warnings) == ([], ["the manifests make no pods"])


@pytest.mark.parametrize(
    ("job", "cause"),
    [
        pytest.param(controller("Job", paralelism=2), 'did you mean "parallelism"', id="misspelt"),
        pytest.param(controller("Job") | {"annotations": {}}, "belongs under metadata", id="misplaced"),
    ],
)
def test_a_slip_in_a_cron_jobs_job_is_an_error(tmp_path, job, cause):
    with pytest.raises(ManifestError, match=cause):
        read(tmp_path, obj("CronJob", "web", spec={"jobTemplate": job}))


def test_labels_are_those_that_the_runtime_would_give(tmp_path):
    (planned,) = read(tmp_path, controller("StatefulSet")).pods
    assert planned.pod.labels["statefulset.kubernetes.io/pod-name"] == "web-0"
    assert planned.containers[0].labels == {
        "io.kubernetes.container.name": "app",
        "io.kubernetes.pod.name": "web-0",
        "io.kubernetes.pod.namespace": "default",
        "io.kubernetes.pod.uid": planned.pod.uid,
    }


@pytest.mark.parametrize("with_replica_set", [True, False])
def test_pods_listed_beside_their_controllers_count_once(tmp_path, with_replica_set):
    child = owned(pod("web-5d9c-x", labels={"pod-template-hash": "5d9c"}), "ReplicaSet", "web-5d9c")
    between = [owned(controller("ReplicaSet", "web-5d9c"), "Deployment", "web")] if with_replica_set else []
    assert names(read(tmp_path, child, controller("Deployment"), *between)) == ["web-5d9c-x"]


def test_a_repeated_object_replaces_the_earlier(tmp_path):
    manifests = read(tmp_path, controller("Deployment"), controller("Deployment", replicas=2))
    assert names(manifests) == ["web-0", "web-1"]
    assert "the Deployment web replaces that of" in manifests.warnings[0]


def test_made_up_names_yield_to_real_ones(tmp_path):
    assert names(read(tmp_path, controller("Deployment"), pod("web-0"))) == ["web-0-2", "web-0"]


def test_priorities(tmp_path):
    manifests = read(
        tmp_path,
        pod("a", priorityClassName="high"),
        pod("b"),
        pod("c", priorityClassName="high", priority=3),
        pod("d", priorityClassName="system-node-critical"),
        pod("e", priorityClassName="hihg"),
        obj("PriorityClass", "high", value=1000, preemptionPolicy="Never"),
        obj("PriorityClass", "usual", value=10, globalDefault=True),
    )
    pod_infos = [(planned.pod.info.priority, planned.pod.info.preempts) for planned in manifests.pods]
    assert pod_infos == [(1000, False), (10, True), (3, True), (2_000_001_000, True), (None, True)]
    assert 'did you mean "high"?' in manifests.warnings[0]
    assert read(tmp_path, pod()).pods[0].pod.info.priority is None


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({"minAvailable": 2}, 1),
        ({"minAvailable": 5}, 0),
        ({"minAvailable": "50%"}, 1),
        ({"maxUnavailable": "50%"}, 2),
        ({"maxUnavailable": 0}, 0),
        ({"maxUnavailable": 9}, 3),
    ],
    ids=str,
)
def test_budgets(tmp_path, spec, allowed):
    budget = obj(
        "PodDisruptionBudget", "b", "policy/v1", spec={"selector": {"matchLabels": {"app": "web"}}, **spec}
    )
    elsewhere = pod(labels={"app": "web"})
    elsewhere["metadata"]["namespace"] = "other"
    manifests = read(tmp_path, budget, controller("Deployment", replicas=3), elsewhere)
    assert manifests.budgets == {"default/b": allowed}
    assert [planned.pod.info.budgets for planned in manifests.pods] == [("default/b",)] * 3 + [()]


def test_near_devices_are_looked_up_in_the_machine(tmp_path):
    nic = Device("0000:01:00.0", "network", 1, 0b1100, ("eth1",))
    machine = replace(synthetic_machine("nodes=2,cores=2"), devices=(nic,))
    wanting = pod(annotations={"nearfar/placement": "app: {nearDevices: [eth1, eth2]}"})
    (found,) = read(tmp_path, wanting, machine=machine).pods[0].containers
    assert found.devices == (DeviceHint("eth1", 0b1100, HintSource.NAMED),)
    assert "eth2" in found.warnings[0]


def test_a_misspelt_container_is_warned_of(tmp_path):
    manifests = read(tmp_path, pod(annotations={"nearfar/affinity": "ap: [zzz]"}))
    assert 'did you mean "app"?' in manifests.pods[0].containers[0].warnings[0]
    assert 'no container "zzz"' in manifests.warnings[0]


def test_what_a_plan_leaves_out_is_warned_of(tmp_path):
    quiet = [obj(kind, "x") for kind in ("Service", "ConfigMap", "PodTemplate", "Node")]
    mistyped = controller("Deployment") | {"apiVersion": "app/v1"}
    manifests = read(tmp_path, pod(), mistyped, obj("LimitRange", "l"), *quiet)
    assert [warning.rpartition(": ")[2] for warning in manifests.warnings] == [
        "the pods of app/v1 Deployment are not read",
        "the defaults of a LimitRange are not applied",
    ]
