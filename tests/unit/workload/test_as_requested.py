"""What a container asked for, where the runtime's values alone would mislead."""

import json

import msgspec
import pytest

from agent.kube.fingerprint import CountedPods
from agent.kube.pods import PodStore
from agent.manifests.read import read_manifests
from agent.workload.from_nri import read_container, read_pod
from agent.workload.model import PodInfo, Qos, Resources
from agent.workload.pod_info import pod_info_of
from nri_proto.generated import nri_pb2 as nri
from tests.support.kubelet import GIB, MIB, make_container, make_pod
from tests.support.node import Node

EIGHT = {"cpu": "8", "memory": "8Gi"}
TWO = {"cpu": "2", "memory": "1Gi"}


def read(pod, message, spec=None):
    info = pod_info_of({"spec": spec}) if spec else PodInfo()
    return read_container(message, read_pod(pod, info), 64 * GIB).as_specified()


def spec_of(own, **more):
    return {"containers": [{"name": "app", "resources": own}], **more}


def exclusive_cpus(container):
    node = Node()
    node.create(container)
    return len(node.exclusive(container.id))


@pytest.mark.parametrize(
    ("own", "given", "exclusive", "without_spec"),
    [
        pytest.param({"requests": TWO}, (2000, 8000), 0, 0, id="no limit of its own"),
        pytest.param(
            {"requests": TWO, "limits": TWO | {"cpu": "6"}}, (2000, 6000), 0, 0, id="a higher limit"
        ),
        pytest.param({"requests": EIGHT}, (8000, 8000), 0, 8, id="the pod's limit equals its request"),
        pytest.param({"limits": {"cpu": "2"}}, (2000, 2000), 0, 2, id="no memory limit of its own"),
        pytest.param({"limits": TWO}, (2000, 2000), 2, 2, id="Guaranteed by itself"),
    ],
)
def test_under_pod_level_resources_its_own_values_decide(tmp_path, own, given, exclusive, without_spec):
    spec = spec_of(own, resources={"requests": EIGHT, "limits": EIGHT})
    pod = make_pod("shop", cpu=8000)
    message = make_container(pod, cpu=given[0], cpu_limit=given[1], memory_limit=GIB)
    assert exclusive_cpus(read(pod, message, spec)) == exclusive
    assert exclusive_cpus(read(pod, message)) == without_spec
    manifest = tmp_path / "pod.json"
    manifest.write_text(
        json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "shop"}, "spec": spec})
    )
    (planned,) = read_manifests([manifest]).pods
    assert exclusive_cpus(planned.containers[0]) == exclusive


@pytest.mark.parametrize("name", ["setup", "debugger"], ids=["init", "ephemeral"])
def test_a_container_without_a_request_does_not_get_the_pods_cpus(name):
    spec = spec_of({}, resources={"limits": EIGHT}, initContainers=[{"name": "setup"}])
    pod = make_pod("shop", cpu=8000)
    container = read(pod, make_container(pod, name, cpu=8000, memory_limit=8 * GIB), spec)
    assert (container.resources, exclusive_cpus(container)) == (Resources(0, 8000, 0, 8 * GIB), 0)


def test_a_sidecar_is_charged_its_own_memory_and_not_the_apps():
    sidecar = {"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"memory": "64Mi"}}}
    spec = spec_of({"requests": {"memory": "60Gi"}}, initContainers=[sidecar])
    pod = make_pod("shop", qos="Burstable")
    message = make_container(pod, "proxy", memory_request=60 * GIB)
    assert read(pod, message).resources.memory_request > 59 * GIB
    assert read(pod, message, spec).resources.memory_request == 64 * MIB


def test_the_spec_gives_the_cpu_limit_if_quotas_are_switched_off():
    pod = make_pod("shop", qos="Burstable")
    spec = spec_of({"requests": {"cpu": "1"}, "limits": {"cpu": "6"}})
    assert read(pod, make_container(pod, cpu=1000), spec).resources == Resources(1000, 6000)


@pytest.mark.parametrize(("allocated", "charged"), [({}, 1024 * GIB), ({"memory": "1Gi"}, GIB)])
def test_a_resize_that_the_kubelet_has_not_granted_is_not_charged(allocated, charged):
    store = PodStore(lambda before, after: None, CountedPods(lambda: None))
    pod = {
        "metadata": {"namespace": "default", "name": "shop", "uid": "uid"},
        "spec": spec_of({"requests": {"memory": "1Ti"}}),
        "status": {"containerStatuses": [{"name": "app", "allocatedResources": allocated}]},
    }
    store.put("uid", msgspec.Raw(json.dumps(pod).encode()))
    assert store.by_uid["uid"].info.containers["app"].memory_request == charged


@pytest.mark.parametrize(
    ("made_as", "values", "qos", "exclusive"),
    [
        ("Guaranteed", {"cpu": 2000}, Qos.GUARANTEED, 2),
        ("Burstable", {"cpu": 1000, "cpu_limit": 8000}, Qos.BURSTABLE, 0),
        ("Burstable", {"cpu": 2000, "cpu_limit": 2000, "memory_limit": GIB}, Qos.BURSTABLE, 0),
        ("BestEffort", {}, Qos.BEST_EFFORT, 0),
        pytest.param(
            "Guaranteed", {"cpu": 1000, "cpu_limit": 0, "memory_limit": 0}, Qos.BURSTABLE, 0, id="critical"
        ),
    ],
)
def test_a_pod_without_a_cgroup_gets_its_class_from_the_oom_score(made_as, values, qos, exclusive):
    pod = make_pod("shop", qos=made_as)
    message = make_container(pod, **values)
    pod.linux.cgroup_parent = ""
    container = read(pod, message)
    assert (container.pod.qos, exclusive_cpus(container)) == (qos, exclusive)


def test_a_late_spec_corrects_the_class_of_a_node_critical_pod_without_a_cgroup():
    pod = make_pod("shop")
    message = make_container(pod, cpu=2000, memory_limit=GIB)
    pod.linux.cgroup_parent = ""
    node = Node()
    node.create(read(pod, message))
    assert len(node.exclusive(message.id)) == 2
    spec = {"containers": [{"name": "app", "resources": {"limits": TWO}}, {"name": "logs"}]}
    node.engine.set_pod_info(pod.uid, pod_info_of({"spec": spec}))
    assert (node.engine.state.containers[message.id].spec.pod.qos, len(node.exclusive(message.id))) == (
        Qos.BURSTABLE,
        0,
    )


def test_a_container_may_use_its_pods_huge_pages():
    spec = spec_of({}, resources={"limits": EIGHT | {"hugepages-1Gi": "2Gi"}})
    pod = make_pod("db")
    assert read(pod, make_container(pod), spec).resources.hugepages == ((GIB, 2 * GIB),)


def device(path):
    return {"linux": nri.LinuxContainer(devices=[nri.LinuxDevice(path=path)])}


@pytest.mark.parametrize(
    ("fields", "holds"),
    [
        ({}, False),
        (device("/dev/nvidia3"), True),
        (device("/dev/kfd"), True),
        (device("/dev/dri/renderD128"), True),
        (device("/dev/nvidiactl"), False),
        (device("/dev/vfio/12"), False),
        ({"cdi_devices": [nri.CDIDevice(name="nvidia.com/gpu=0")]}, True),
        ({"cdi_devices": [nri.CDIDevice(name="k8s.gpu.nvidia.com/claim=1234")]}, True),
        ({"cdi_devices": [nri.CDIDevice(name="example.com/nic=gpu-side")]}, False),
        ({"annotations": {"cdi.k8s.io/plugin": "example.com/nic=1,nvidia.com/gpu=0"}}, True),
        ({"annotations": {"note": "nvidia.com/gpu=0"}}, False),
        ({"env": [b"NVIDIA_VISIBLE_DEVICES=GPU-fef8089b"]}, True),
        ({"env": [b"NVIDIA_VISIBLE_DEVICES=void", b"AMD_VISIBLE_DEVICES=", b"\xff"]}, False),
        ({"mounts": [nri.Mount(destination="/var/run/nvidia-container-devices/0")]}, True),
    ],
)
def test_the_runtime_shows_a_gpu(fields, holds):
    assert read(make_pod("train"), nri.Container(id="app", name="app", **fields)).holds_gpu == holds


@pytest.mark.parametrize(
    ("limits", "holds"),
    [
        ({"nvidia.com/gpu": "1"}, True),
        ({"nvidia.com/mig-1g.10gb": 2}, True),
        ({"gpu.intel.com/i915": "1"}, True),
        ({"nvidia.com/gpu": 0}, False),
        ({"nvidia.com/hostdev": "1"}, False),
    ],
)
def test_the_spec_shows_a_gpu(limits, holds):
    pod = make_pod("train", qos="BestEffort")
    assert read(pod, make_container(pod), spec_of({"limits": limits})).holds_gpu == holds
