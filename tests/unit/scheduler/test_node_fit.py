"""Kubernetes' own filters, one by one."""

import pytest

from agent.documents.node import DocumentError
from agent.scheduler.node_fit.filters import why_not
from agent.scheduler.node_fit.nodes import read_node, read_volume
from agent.scheduler.node_fit.pods import read_node_use, read_requirements
from tests.support.fleet import container, kube_node, pod, raw

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME = "kubernetes.io/hostname"
NODE = kube_node("a", labels={"zone": "east", "generation": "5"}, allocatable={"nvidia.com/gpu": "1"})


def objection(item, node=NODE, residents=(), volumes=()):
    others = [read_node_use(raw(x)) for x in residents]
    return why_not(
        read_requirements(raw(item)), read_node(raw(node)), others, map(read_volume, map(raw, volumes))
    )


def term(key, operator, *values, kind="matchExpressions"):
    return {kind: [{"key": key, "operator": operator, "values": list(values)}]}


def avoiding(app, key=HOSTNAME, **more):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **more}]
    return {"podAntiAffinity": {REQUIRED: terms}}


def asking(**limits):
    return [{"name": "main", "resources": {"limits": limits}}]


def test_a_node_must_be_ready_and_not_cordoned():
    assert objection(pod("p"), kube_node("a", ready=False)) == "the node is not ready"
    cordoned = kube_node("a", unschedulable=True)
    assert objection(pod("p"), cordoned) == "the node is cordoned"
    assert objection(pod("p", tolerations=[{"operator": "Exists"}]), cordoned) == ""


def test_node_selector():
    assert objection(pod("p", nodeSelector={"zone": "east"})) == ""
    assert "needs the label zone=west" in objection(pod("p", nodeSelector={"zone": "west"}))


@pytest.mark.parametrize(
    ("terms", "fits"),
    [
        ([term("zone", "In", "west")], False),
        ([term("zone", "In", "west"), term("zone", "Exists")], True),
        ([term("rack", "NotIn", "1")], True),
        ([term("generation", "Gt", "4")], True),
        ([term("generation", "Lt", "5")], False),
        ([term("zone", "Gt", "4")], False),
        ([term("metadata.name", "In", "a", kind="matchFields")], True),
        ([term("zone", "Exists") | term("metadata.name", "NotIn", "a", kind="matchFields")], False),
        ([{}], False),
    ],
)
def test_required_node_affinity(terms, fits):
    reason = objection(pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}))
    assert reason == "" if fits else reason.startswith("the pod's node affinity needs ")


@pytest.mark.parametrize(
    ("label", "bound", "fits"),
    [
        pytest.param("10", "9", True, id="plain"),
        pytest.param("010", "09", True, id="leading zeros"),
        pytest.param("1_0", "9", False, id="an underscore in the label"),
        pytest.param("11", "1_0", False, id="an underscore in the bound"),
        pytest.param(str(2**63), "9", False, id="beyond 64 bits"),
    ],
)
def test_only_what_kubernetes_reads_as_a_number_is_compared(label, bound, fits):
    item = pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term("rack", "Gt", bound)]}}})
    assert (objection(item, kube_node("a", labels={"rack": label})) == "") is fits


def test_taints():
    taints = [{"key": "a", "effect": "PreferNoSchedule"}, {"key": "b", "value": "x", "effect": "NoExecute"}]
    node = kube_node("a", taints=taints)
    assert objection(pod("p"), node) == "the pod does not tolerate the taint b=x:NoExecute"
    assert objection(pod("p", tolerations=[{"key": "b", "value": "y"}]), node)
    assert objection(pod("p", tolerations=[{"key": "b", "value": "x"}]), node) == ""


def test_the_tolerations_that_every_pod_is_given_do_not_make_a_node_ready():
    taint = {"key": "node.kubernetes.io/not-ready", "effect": "NoExecute"}
    item = pod("p", tolerations=[taint | {"operator": "Exists", "tolerationSeconds": 300}])
    assert objection(item) == ""
    node = kube_node("a", ready=False, taints=[taint | {"timeAdded": "2026-01-01T00:00:00Z"}])
    assert objection(item, node) == "the node is not ready"


def test_requests_are_counted_against_what_the_residents_leave():
    assert objection(pod("p", 6), residents=[pod("q", 10)]) == ""
    assert objection(pod("p", 6), residents=[pod("q", 10.5)]) == (
        "too little cpu: the pod requests 6, and the node has 5500m left"
    )
    assert "requests 33Gi, and the node has 32Gi" in objection(pod("p", containers=asking(memory="33Gi")))
    gpu = pod("p", containers=asking(**{"nvidia.com/gpu": 1}))
    assert objection(gpu) == ""
    assert objection(gpu, residents=[gpu]).startswith("too little nvidia.com/gpu")
    assert "limit of 1 pods" in objection(pod("p"), kube_node("a", allocatable={"pods": "1"}), [pod("q")])


def test_a_resource_that_the_pod_does_not_ask_for_may_be_overdrawn():
    assert objection(pod("p", containers=asking(cpu=0)), residents=[pod("q", 20)]) == ""


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({"initContainers": [container("init", 5)]}, 5000),
        ({"initContainers": [container("side", 1, restartPolicy="Always"), container("init", 5)]}, 6000),
        ({"initContainers": [container("init", 2), container("side", 1, restartPolicy="Always")]}, 3000),
        ({"overhead": {"cpu": "250m"}}, 2250),
        ({"resources": {"requests": {"cpu": "4"}}}, 4000),
        ({"resources": {"limits": {"cpu": "4"}}}, 2000),
    ],
)
def test_a_pod_requests_its_peak(spec, cpu):
    assert read_node_use(raw(pod("p", 2, **spec))).requests["cpu"] == cpu


def test_a_pod_level_limit_of_huge_pages_is_requested_whole():
    containers = asking(cpu=1, **{"hugepages-2Mi": "100Mi"})
    item = pod("p", containers=containers, resources={"limits": {"cpu": "2", "hugepages-2Mi": "1Gi"}})
    assert read_node_use(raw(item)).requests == {"cpu": 1000, "hugepages-2Mi": 1 << 30}
    assert objection(item, kube_node("a", allocatable={"hugepages-2Mi": "512Mi"})) == (
        "too little hugepages-2Mi: the pod requests 1Gi, and the node has 512Mi left"
    )


def test_host_ports():
    def on(network=False, **port):
        return pod("p", hostNetwork=network, containers=[container(ports=[{"containerPort": 80, **port}])])

    assert objection(on(hostPort=80), residents=[on(network=True)]) == "the host port 80/TCP is in use"
    assert objection(on(hostPort=80, hostIP="10.0.0.1"), residents=[on(hostPort=80)])
    assert not objection(on(hostPort=80, hostIP="10.0.0.1"), residents=[on(hostPort=80, hostIP="10.0.0.2")])
    assert not objection(on(hostPort=80), residents=[on(), on(hostPort=80, protocol="UDP")])


def test_anti_affinity_holds_both_ways_and_within_its_namespaces():
    shy, web = pod("p", affinity=avoiding("web")), pod("q", labels={"app": "web"})
    assert objection(shy, residents=[web]).startswith("the pod has an anti-affinity")
    assert objection(web, residents=[shy]).startswith("a pod on the node has an anti-affinity")
    foreign = pod("q", labels={"app": "web"}, namespace="other")
    assert objection(shy, residents=[foreign]) == ""
    assert objection(pod("p", affinity=avoiding("web", namespaceSelector={})), residents=[foreign])


def test_a_volume_keeps_its_pod_on_its_nodes():
    def volume(zone):
        required = {"nodeSelectorTerms": [term("zone", "In", zone)]}
        return {"metadata": {"name": "pv"}, "spec": {"nodeAffinity": {"required": required}}}

    item = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data-0"}}])
    assert read_requirements(raw(item)).claims == ("data-0",)
    assert objection(item, volumes=[volume("east"), {"metadata": {"name": "anywhere"}}]) == ""
    assert objection(item, volumes=[volume("west")]).startswith("the volume pv needs zone")


@pytest.mark.parametrize(
    ("spec", "count"),
    [
        ({"affinity": avoiding("web")}, 0),
        ({"affinity": avoiding("web", "zone")}, 1),
        ({"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": HOSTNAME}]}}}, 1),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "ScheduleAnyway"}]}, 0),
        ({"topologySpreadConstraints": [{"whenUnsatisfiable": "DoNotSchedule"}]}, 1),
        ({"resourceClaims": [{"name": "gpu"}], "volumes": [{"ephemeral": {}}]}, 2),
    ],
)
def test_it_says_what_it_does_not_judge(spec, count):
    assert len(read_requirements(raw(pod("p", **spec))).unjudged) == count


@pytest.mark.parametrize(
    ("spec", "place"), [({"containers": asking(cpu="lots")}, "cpu"), ({"nodeSelector": []}, "nodeSelector")]
)
def test_a_bad_pod_gets_an_error_that_names_the_place(spec, place):
    with pytest.raises(DocumentError, match=place):
        read_requirements(raw(pod("p", **spec)))
