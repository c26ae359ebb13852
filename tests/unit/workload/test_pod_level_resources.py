"""A running pod with pod-level resources is read as its manifest would be."""

import pytest

from agent.workload.from_nri import read_container, read_pod
from agent.workload.model import PodInfo
from agent.workload.pod_info import pod_info_of
from nri_proto.generated import nri_pb2 as nri
from tests.support.node import GIB, Node

WHOLE = {"cpu": "4", "memory": "1Gi"}


@pytest.mark.parametrize("late", [False, True], ids=["spec known", "spec learnt late"])
@pytest.mark.parametrize(
    ("own", "exclusive", "charged"),
    [({}, 0, 0), ({"requests": WHOLE, "limits": WHOLE}, 4, GIB)],
    ids=["inherited", "its own"],
)
def test_only_a_request_of_its_own_gives_a_container_exclusive_cpus(own, exclusive, charged, late):
    spec = {
        "resources": {"requests": WHOLE, "limits": WHOLE},
        "containers": [{"name": "app", "resources": own}, {"name": "logs"}],
    }
    sandbox = nri.PodSandbox(id="sandbox", uid="uid", name="shop", namespace="default")
    info = pod_info_of({"metadata": {"name": "shop"}, "spec": spec})
    reading = read_pod(sandbox, PodInfo(pending=True) if late else info)
    # The kubelet sends the same values in both cases.
    message = nri.Container(id="app", name="app")
    values = message.linux.resources
    values.cpu.shares.value, values.cpu.quota.value, values.memory.limit.value = 4096, 400_000, GIB
    node = Node()
    node.create(read_container(message, reading, 64 * GIB))
    node.engine.set_pod_info("uid", info)
    assert len(node.exclusive("app")) == exclusive
    assert len(node.cpus("app")) == (exclusive or 32)
    assert node.engine.state.containers["app"].spec.resources.memory_request == charged
