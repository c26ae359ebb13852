"""A required affinity to a pod mate that comes later."""

import pytest
import yaml

from agent.engine.outcomes import Refused
from agent.workload.model import Container
from tests.support.node import REQUIRED, WIDE, Node, burstable, guaranteed, make_pod

LARGE = "sockets=2,nodes=8,l3=2,cores=4,threads=2"


def beside(name, key="numa"):
    return {"podAffinity": {REQUIRED: [{"containers": [name], "topologyKey": key}]}}


def start(node, rules, size, *, known=True, names=("app", "db"), **info):
    qos, resources = size
    annotations = {"nearfar/placement": yaml.safe_dump(rules)}
    pod = make_pod("p", qos, annotations, containers=dict.fromkeys(("app", "db") * known, resources), **info)
    for name in names:
        node.create(Container(name, name, pod, resources))


@pytest.mark.parametrize("known", [True, False], ids=["spec", "no spec"])
@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
def test_rules_that_keep_the_two_apart_refuse_the_first(size, known):
    node = Node()
    rules = {"app": beside("db") | {"nodeName": "numa/0"}, "db": {"nodeName": "numa/1"}}
    with pytest.raises(Refused, match=r"can never hold: even on an empty machine, .* and db keep them apart"):
        start(node, rules, size, known=known)
    assert not node.assignments()


def test_sizes_that_keep_the_two_apart_refuse_the_first():
    with pytest.raises(Refused, match="can never hold"):
        start(Node(), {"*": {"within": "numa"}, "app": beside("db")}, guaranteed(6))


def test_a_name_that_the_pod_lacks_refuses_only_if_its_spec_is_known():
    with pytest.raises(Refused, match="no container that runs beside it in its pod has such a name"):
        start(Node(), {"app": beside("bd")}, burstable())
    start(Node(), {"app": beside("bd")}, burstable(), known=False)


@pytest.mark.parametrize("known", [True, False], ids=["spec", "no spec"])
@pytest.mark.parametrize("size", [guaranteed(2), burstable()], ids=["exclusive", "shared"])
@pytest.mark.parametrize(("machine", "zone"), [(WIDE, 3), (LARGE, 15)])
def test_a_rule_that_can_hold_does(machine, zone, size, known):
    node = Node(machine)
    start(node, {"app": beside("db"), "db": {"nodeName": f"numa/{zone}"}}, size, known=known)
    assert node.zones("app") == node.zones("db") == {zone}


def test_the_rule_of_every_container_refuses_neither_its_target_nor_an_init_container():
    node, size = Node(), guaranteed(2)
    start(node, {"*": beside("db")}, size, names=("init", "db", "app"), init_containers={"init": size[1]})
    assert node.zones("app") == node.zones("db")
