"""Pod templates in kinds that Kubernetes itself does not have."""

import pytest

from tests.unit.manifests.samples import container, controller, findings, obj, pod, read, template

APP = template(container(cpu=2, memory="1Gi"))
BAD_RULE = {"nearfar/placement": "app: {withn: numa}"}


def custom(kind, group="example.org", **spec):
    return obj(kind, "x", f"{group}/v1", spec=spec)


def names(manifests):
    return " ".join(planned.pod.name for planned in manifests.pods)


def leader_worker_set(**templates):
    group = {"size": 3, **templates}
    return custom("LeaderWorkerSet", "leaderworkerset.x-k8s.io", replicas=2, leaderWorkerTemplate=group)


def ray(**group):
    workers = [{"groupName": "gpu", "template": APP, **group}]
    return custom("RayCluster", "ray.io", headGroupSpec={"template": APP}, workerGroupSpecs=workers)


ROLLOUT = custom("Rollout", "argoproj.io", replicas=2, template=APP)
PYTORCH = custom(
    "PyTorchJob",
    "kubeflow.org",
    pytorchReplicaSpecs={"Master": {"template": APP}, "Worker": {"replicas": 2, "template": APP}},
)
JOB = {"spec": {"parallelism": 5, "completions": 2, "template": APP}}
JOB_SET = custom("JobSet", "jobset.x-k8s.io", replicatedJobs=[{"name": "a", "replicas": 2, "template": JOB}])
BOTH = leader_worker_set(leaderTemplate=APP, workerTemplate=APP)


@pytest.mark.parametrize(
    ("workload", "expected"),
    [
        (ROLLOUT, "x-0 x-1"),
        (BOTH, "x-leader-0 x-leader-1 x-worker-0 x-worker-1 x-worker-2 x-worker-3"),
        (leader_worker_set(workerTemplate=APP), "x-0 x-1 x-2 x-3 x-4 x-5"),
        (ray(replicas=1, numOfHosts=2), "x-head-0 x-gpu-0 x-gpu-1"),
        (ray(replicas=0, minReplicas=2), "x-head-0 x-gpu-0 x-gpu-1"),
        (ray(replicas=9, maxReplicas=1), "x-head-0 x-gpu-0"),
        (PYTORCH, "x-master-0 x-worker-0 x-worker-1"),
        (JOB_SET, "x-0 x-1 x-2 x-3"),
        (custom("Job", "batch.volcano.sh", tasks=[{"replicas": 2, "template": APP}]), "x-0 x-1"),
        (custom("Service", "serving.knative.dev", template=template({"image": "a"})), "x-0"),
        (custom("Wrapper", parts=[{"object": controller("Deployment", replicas=2)}]), "x-0 x-1"),
        (custom("Herd", size="10Gi", pools=[{"count": 2, "pod": APP}]), "x-0 x-1"),
    ],
    ids=lambda value: value["kind"] if isinstance(value, dict) else "",
)
def test_replicas(tmp_path, workload, expected):
    manifests = read(tmp_path, workload)
    assert (names(manifests), manifests.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("workload", "label", "values"),
    [
        (BOTH, "leaderworkerset.sigs.k8s.io/group-index", "0 1 0 0 1 1"),
        (BOTH, "leaderworkerset.sigs.k8s.io/worker-index", "0 0 1 2 1 2"),
        (ray(), "ray.io/group", "headgroup gpu"),
        (PYTORCH, "training.kubeflow.org/replica-type", "master worker worker"),
        (JOB_SET, "jobset.sigs.k8s.io/replicatedjob-name", "a a a a"),
    ],
)
def test_pods_get_their_operators_labels(tmp_path, workload, label, values):
    assert [planned.pod.labels[label] for planned in read(tmp_path, workload).pods] == values.split()


@pytest.mark.parametrize(
    ("workload", "cause"),
    [
        (custom("TrainingRuntime", template=JOB), "spec.template.spec.template is a pattern for other"),
        (custom("Guard", rules=[{"mutate": {"patch": APP}}]), "is a pattern for other objects' pods"),
        (custom("Model", predictor=APP["spec"]), "spec.predictor.containers is not in a whole pod template"),
        (custom("Kafka", brokers={"resources": {"limits": {"cpu": 8}}}), "it has no pod template"),
        (custom("SparkApplication", image="spark"), "it has no pod template"),
        (custom("Rollout", workloadRef={"name": "web"}), "in another object, named by workloadRef"),
        (custom("Flow", template=template(container(cpu="$(cpus)"))), "cpu: "),
        (custom("Flow", template=template({"name": "a", "resource": {}})), 'did you mean "resources"'),
        (custom("Flow", template=APP | {"metadata": "none"}), "metadata must be a mapping"),
        (custom("Flow", replicas="2", template=APP), "replicas must be a number without quotes"),
        (custom("Flow", size="2", template=APP), "size must be a number without quotes"),
        (custom("Flow", replicas="${COUNT}", template=APP), "replicas must be a number"),
        (custom("Flow", replicas=-1, template=APP), "replicas must be from 0"),
        (custom("Flow", replicas=999, team={"size": 999, "template": APP}), "the limit is 10000"),
        (custom("Flow", runPolicy={"suspend": True}, template=APP), "spec.template has no replicas now"),
    ],
)
def test_pods_that_cannot_be_planned_are_named(tmp_path, workload, cause):
    manifests = read(tmp_path, workload, pod())
    (warning,) = manifests.warnings
    assert names(manifests) == "p"
    assert f"pods of the {workload['kind']} x are left out: " in warning
    assert cause in warning
    assert findings(tmp_path, workload) == []


@pytest.mark.parametrize(
    "other",
    [
        obj("CustomResourceDefinition", "x", "apiextensions.k8s.io/v1", spec={"default": APP}),
        obj("ControllerRevision", "x", "apps/v1", data={"spec": {"template": APP}}),
        obj("PodMetrics", "x", "metrics.k8s.io/v1", containers=[{"name": "app"}]),
        obj("ConfigMap", "x", data={"image": "app"}),
        custom("Chaos", target={"containers": ["app"]}) | {"status": {"seen": APP}},
        custom("NodePool", limits={"cpu": 1000}),
    ],
    ids=lambda value: value["kind"],
)
def test_what_makes_no_pods_is_passed_over(tmp_path, other):
    manifests = read(tmp_path, other, pod())
    assert (names(manifests), manifests.warnings) == ("p", [])


@pytest.mark.parametrize(
    "workload",
    [
        custom("Rollout", replicas=0, template=template(annotations=BAD_RULE)),
        ray(template=template(annotations=BAD_RULE)),
        custom("TrainingRuntime", template=template(annotations=BAD_RULE)),
        obj("PodTemplate", "x", template=template(annotations=BAD_RULE)),
        custom("Model", predictor=APP["spec"] | {"annotations": BAD_RULE}),
        custom("Kafka", template={"pod": {"metadata": {"annotations": BAD_RULE}}}),
        custom("Store", podAnnotations=BAD_RULE),
        custom("Flow", template=template(container(cpu="$(cpus)"), annotations=BAD_RULE)),
    ],
    ids=lambda value: value["kind"],
)
def test_a_bad_rule_is_an_error_wherever_it_stands(tmp_path, workload):
    (error,) = [each for each in findings(tmp_path, workload) if each.severity == "error"]
    assert 'unknown field "withn"' in error.message
    assert error.object == f"{workload['kind']}/default/x"
    assert "withn" in (tmp_path / "objects.yaml").read_text().splitlines()[error.line - 1]


def test_an_annotation_on_the_object_itself_is_warned_of(tmp_path):
    (warning,) = findings(tmp_path, ROLLOUT | {"metadata": {"name": "x", "annotations": BAD_RULE}})
    assert "put it under spec.template.metadata.annotations" in warning.message


def test_a_container_that_the_operator_adds_may_be_named(tmp_path):
    rules = {"nearfar/placement": "server: {wholeCores: true}"}
    assert findings(tmp_path, custom("Store", containers=[container("proxy")], podAnnotations=rules)) == []


def test_a_later_object_replaces_all_the_earlier_ones_templates(tmp_path):
    other_group = custom("RayCluster", template=APP)
    assert names(read(tmp_path, ray(replicas=3), other_group, ray())) == "x-head-0 x-gpu-0 x-0"


def test_pods_listed_beside_their_rollout_count_once(tmp_path):
    child = pod("x-5d9c-k", labels={"rollouts-pod-template-hash": "5d9c"})
    child["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "x-5d9c"}]
    assert names(read(tmp_path, ROLLOUT, child)) == "x-5d9c-k"
