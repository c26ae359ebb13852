import pytest

from agent.documents.node import from_plain
from agent.workload.model import PodInfo, Qos, Resources
from agent.workload.pod_info import pod_info_of, selector_of
from agent.workload.pod_resources import read_shape
from tests.unit.manifests.samples import container, pod

FULL = container("full", cpu=2, memory=100)


def shape(*containers, **spec):
    return read_shape(from_plain({"containers": list(containers), **spec}))


def asking(**requests):
    return {"name": "asking", "resources": FULL["resources"] | {"requests": requests}}


@pytest.mark.parametrize(
    ("containers", "spec", "qos"),
    [
        pytest.param([container()], {}, Qos.BEST_EFFORT, id="nothing"),
        pytest.param([container(cpu=0, **{"nvidia.com/gpu": 1})], {}, Qos.BEST_EFFORT, id="zero is nothing"),
        pytest.param([FULL], {}, Qos.GUARANTEED, id="requests default to limits"),
        pytest.param([asking(cpu="2000m")], {}, Qos.GUARANTEED, id="equal in another spelling"),
        pytest.param([asking(cpu=0)], {}, Qos.BURSTABLE, id="a zero request is kept"),
        pytest.param([container(cpu=2)], {}, Qos.BURSTABLE, id="no memory limit"),
        pytest.param([FULL], {"initContainers": [container()]}, Qos.BURSTABLE, id="init containers count"),
        pytest.param([container()], {"resources": FULL["resources"]}, Qos.GUARANTEED, id="pod-level"),
        pytest.param(
            [container(cpu=1)], {"resources": FULL["resources"]}, Qos.BURSTABLE, id="pod-level default"
        ),
    ],
)
def test_qos(containers, spec, qos):
    assert shape(*containers, **spec).qos is qos


def test_an_init_container_runs_beside_the_sidecars_before_it():
    sidecars = [container(name, cpu=1, memory=10) | {"restartPolicy": "Always"} for name in ("early", "late")]
    init = [sidecars[0], container("setup", cpu=5, memory=10), sidecars[1]]
    found = shape(FULL, initContainers=init, overhead={"cpu": "250m"})
    assert (list(found.init), list(found.containers)) == (["setup"], ["early", "late", "full"])
    assert found.total == Resources(6250, 6250, 120, 120)


def test_a_pod_has_no_limit_unless_every_container_has():
    assert shape(FULL, container(cpu=1)).total == Resources(3000, 3000, 100, 0)


def test_huge_pages():
    found = shape(container(cpu=1, **{"hugepages-1Gi": "2Gi", "hugepages-2Mi": "4Mi"}))
    assert found.containers["app"].hugepages == found.total.hugepages == ((2**21, 2**22), (2**30, 2**31))


def test_pod_info_of_an_object_from_the_api_server():
    live = pod("p", FULL, priority=-7, preemptionPolicy="Never", volumes=[{"name": "v", "emptyDir": {}}])
    live["metadata"]["ownerReferences"] = [
        {"kind": "A", "name": "a"},
        {"kind": "B", "name": "b", "controller": True},
    ]
    containers = {"full": Resources(2000, 2000, 100, 100)}
    assert pod_info_of(live) == PodInfo(
        -7, preempts=False, owner="B/b", local_storage=True, containers=containers
    )
    assert pod_info_of(pod()) == PodInfo(owner="", containers={"app": Resources()})


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        (None, False),
        ({}, True),
        ({"matchLabels": {"app": "web"}}, True),
        ({"matchLabels": {"app": "db"}}, False),
        ({"matchExpressions": [{"key": "tier", "operator": "NotIn", "values": ["x"]}]}, True),
        ({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]}, False),
    ],
)
def test_selector(selector, expected):
    assert selector_of(selector).selects({"app": "web"}) is expected
