"""Ephemeral and init containers, under the hard rules that a pod states for all its containers."""

from dataclasses import replace

import pytest

from agent.engine.outcomes import Refused
from agent.rules.model import HintSource
from agent.workload.from_nri import read_container, read_pod
from agent.workload.model import DeviceHint, PodInfo
from agent.workload.pod_info import pod_info_of
from tests.support import kubelet
from tests.support.node import GIB, REQUIRED, Node, cpus, guaranteed, placement, term

TWO = {"limits": {"cpu": "2", "memory": "1Gi"}}
SMALL = {"limits": {"cpu": "100m", "memory": "1Gi"}}
SPEC = {"containers": [{"name": "app", "resources": TWO}]}
NOTHING = {"cpu": 0, "cpu_limit": 0, "memory_limit": 0}
WHOLE_CORES = placement(wholeCores=True)


def container(annotations, name="shell", spec=None, qos="Guaranteed", values=NOTHING):
    pod = kubelet.make_pod("db", qos=qos, annotations=annotations)
    reading = read_pod(pod, pod_info_of({"spec": spec}) if spec else PodInfo())
    return read_container(kubelet.make_container(pod, name, **values), reading, 64 * GIB)


def starts(node, newcomer):
    try:
        return bool(node.create(newcomer))
    except Refused:
        return False


@pytest.mark.parametrize(
    "annotations",
    [
        pytest.param(WHOLE_CORES, id="wholeCores"),
        pytest.param(placement(nodeName="numa/1"), id="a zone without shared CPUs"),
        pytest.param(placement(nodeSelector={"numa": "1"}), id="nodeSelector"),
        pytest.param(placement(within="rack"), id="within"),
        pytest.param(placement(podAffinity={REQUIRED: [term("gone", "l3")]}), id="affinity"),
        pytest.param(placement(podAntiAffinity={REQUIRED: [term("full", "machine")]}), id="anti-affinity"),
        pytest.param(placement(withn="numa"), id="malformed"),
        pytest.param({"strict.topologyhints.resource-policy.nri.io/pod": "true"}, id="strict hints"),
    ],
)
def test_no_rule_for_all_containers_refuses_an_ephemeral_one(annotations):
    node = Node()
    assert node.add("full", guaranteed(8), placement(nodeName="numa/1")) == cpus("8-15")
    nic = (DeviceHint("eth0", 0xFF00, HintSource.INTERFACES),)
    sidecar = {"containers": [*SPEC["containers"], {"name": "shell"}]}
    assert not starts(node, replace(container(annotations, spec=sidecar, qos="Burstable"), devices=nic))
    assert starts(node, replace(container(annotations, spec=SPEC), devices=nic))


@pytest.mark.parametrize(
    ("known", "ephemeral"),
    [
        pytest.param({}, True, id="no request in a Guaranteed pod"),
        pytest.param({"values": {"cpu": 1, "memory_limit": GIB}}, False, id="the least request"),
        pytest.param({"qos": "Burstable"}, False, id="perhaps a sidecar"),
        pytest.param({"qos": "Burstable", "name": "debugger-x7k2p"}, True, id="kubectl's name"),
        pytest.param({"qos": "Burstable", "spec": SPEC}, True, id="not in the spec"),
        pytest.param({"spec": SPEC, "values": {"cpu": 100}}, False, id="the spec of a false mirror pod"),
        pytest.param(
            {
                "qos": "BestEffort",
                "name": "debugger-x7k2p",
                "spec": {"containers": [{"name": "debugger-x7k2p"}]},
            },
            False,
            id="the spec wins over the name",
        ),
        pytest.param(
            {"spec": SPEC | {"resources": TWO}, "values": {"cpu": 2000, "memory_limit": GIB}},
            True,
            id="with its pod's limits",
        ),
    ],
)
def test_which_container_is_ephemeral(known, ephemeral):
    assert starts(Node(), container(WHOLE_CORES, **known)) == ephemeral


def test_an_ephemeral_container_runs_where_its_pod_does_if_it_can():
    node = Node(zones=[{"zone": "socket/1", "taints": [{"key": "db", "effect": "NoSchedule"}]}])
    rules = placement(nodeName="socket/1", tolerations=[{"key": "db"}])
    assert node.create(container(rules, spec=SPEC)) == cpus("16-31")


def test_an_ephemeral_container_keeps_the_rules_under_its_own_name():
    rules = {"nearfar/placement": '{"*": {wholeCores: true}, shell: {nodeName: numa/9}}'}
    with pytest.raises(Refused, match="numa/9"):
        Node().create(container(rules, spec=SPEC))


@pytest.mark.parametrize(
    ("own", "annotations", "allowed"),
    [
        pytest.param({}, WHOLE_CORES, True, id="init"),
        pytest.param({"restartPolicy": "Always"}, WHOLE_CORES, False, id="sidecar"),
        pytest.param({}, {"nearfar/placement": "setup: {wholeCores: true}"}, False, id="its own rule"),
        pytest.param({}, placement(nodeName="numa/9"), False, id="another hard rule"),
    ],
)
def test_an_init_container_that_is_due_no_exclusive_cpus(own, annotations, allowed):
    spec = SPEC | {"initContainers": [{"name": "setup", "resources": SMALL, **own}]}
    assert starts(Node(), container(annotations, "setup", spec, values={"cpu": 100})) == allowed


def test_an_init_container_with_exclusive_cpus_gets_whole_cores():
    spec = SPEC | {
        "initContainers": [{"name": "setup", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}]
    }
    node, setup = Node(), container(WHOLE_CORES, "setup", spec, values={"cpu": 1000})
    node.create(setup)
    assert node.engine.assignment(setup.id).parked.bit_count() == 1
