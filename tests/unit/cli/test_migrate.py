"""`nearfar migrate`, judged by where its result places containers."""

import json

import pytest
import yaml

from agent.config.load import Configuration
from tests.support.node import GIB, WIDE, Node, burstable, cpus, guaranteed

STATIC = {"kind": "KubeletConfiguration", "cpuManagerPolicy": "static", "reservedSystemCPUs": "0,1"}


@pytest.fixture
def migrated(nearfar, tmp_path):
    def run(*documents):
        """Return the configuration, which must pass lint, and what is said about it."""
        files = [tmp_path / f"{index}.yaml" for index in range(len(documents))]
        for file, document in zip(files, documents, strict=True):
            file.write_text(document if isinstance(document, str) else yaml.safe_dump(document))
        result = nearfar("migrate", *files)
        assert result.exit_code == 0, result.stderr
        assert nearfar("lint", "--config", "-", input=result.stdout).exit_code == 0
        return yaml.safe_load(result.stdout), result.stderr

    return run


def kubelet(*options, **keys):
    return STATIC | {"cpuManagerPolicyOptions": dict.fromkeys(options, "true")} | keys


def plugin(kind, name="default", **spec):
    return {"kind": kind, "metadata": {"name": name}, "spec": {"reservedResources": {"cpu": "750m"}} | spec}


def not_carried_over(said):
    return said.partition("Not carried over:")[2].partition("\n\n")[0]


def test_the_static_policy_with_every_option(migrated):
    options = ("full-pcpus-only", "distribute-cpus-across-numa", "strict-cpu-reservation")
    memory = [{"numaNode": 0, "limits": {"memory": "1100Mi"}}]
    config, said = migrated(
        kubelet(
            *options,
            topologyManagerPolicy="single-numa-node",
            memoryManagerPolicy="Static",
            reservedMemory=memory,
        )
    )
    assert config["reserved"] == {"cpus": "0-1", "strict": True, "memoryMiB": 1100}
    node = Node(WIDE, **config)
    own = node.add("db", guaranteed(4, 8 * GIB))
    assert (
        len({cpu // 2 for cpu in own}) == 2
        and node.mems("db") == node.zones("db")
        and len(node.mems("db")) == 1
    )
    assert node.add("fraction", guaranteed(1.5)) == node.add("web", burstable(2, 2)) == cpus("2-31") - own
    assert "fewer than 10 CPUs" in node.refusal("wide", guaranteed(10))
    assert "no local room" in node.refusal("large", guaranteed(2, 15 * GIB))
    assert not not_carried_over(said) and "cpu_manager_state" in said


def test_cpus_are_distributed_only_if_one_node_is_too_small(migrated):
    node = Node(WIDE, **migrated(kubelet("distribute-cpus-across-numa"))[0])
    node.add("small", guaranteed(4))
    wide = node.add("wide", guaranteed(10))
    assert len(node.zones("small")) == 1
    assert [sum(cpu // 8 == zone for cpu in wide) for zone in node.zones("wide")] == [5, 5]


def test_drop_in_files_and_reservations_by_amount(migrated):
    first = {
        "kind": "KubeletConfiguration",
        "cpuManagerPolicy": "none",
        "maxPods": 9,
        "kubeReserved": {"cpu": 1},
    }
    second = {"kubeletconfig": {"cpuManagerPolicy": "static", "systemReserved": {"cpu": "500m"}}}
    second["kubeletconfig"]["cpuManagerPolicyOptions"] = {"of-the-future": "true"}
    config, said = migrated(first, json.dumps(second))
    assert config["reserved"] == {"count": 2} and "preferSharedCPUs" not in config
    assert all(
        x in not_carried_over(said) for x in ("maxPods", "1.yaml replaces it", "cpuManagerPolicyOptions")
    )


def test_topology_aware_with_a_group_and_a_node(migrated):
    default = plugin(
        "TopologyAwarePolicy", colocatePods=True, pinMemory=False, control={"rdt": {"enable": True}}
    )
    group = plugin("TopologyAwarePolicy", "group.big", availableResources={"cpu": "cpuset:0-15"})
    one = plugin("BalloonsPolicy", "node.n1", reservedResources={"cpu": "cpuset:4"})
    config, said = migrated({"kind": "List", "items": [one, group, default]})
    assert "control: nothing here stands for it" in said
    configuration = Configuration(yaml.safe_dump(config), "")
    plain, big = configuration.for_node({}), configuration.for_node({"config.nri/group": "big"})
    assert (plain.colocate_pods, plain.unlimited_burstable, len(plain.policies)) == (True, "socket", 1)
    assert (big.colocate_pods, big.policies, big.zones[0].cpus) == (False, (), "16-8191")
    own = configuration.for_node({"config.nri/group": "big", "kubernetes.io/hostname": "n1"})
    assert (own.reserved.cpus, own.reserved.count, own.zones, own.shared_level) == ("4", None, (), "machine")


def test_balloons_for_inference(migrated):
    def named(operator, *values):
        return [{"key": "name", "operator": operator, "values": list(values)}]

    types = [
        {
            "name": "llm",
            "matchExpressions": named("In", "main"),
            "preferNewBalloons": True,
            "minCPUs": 4,
            "loads": ["ai"],
        },
        {"name": "rest", "matchExpressions": named("NotIn", "main"), "preferNewBalloons": True},
        {"name": "batch", "namespaces": ["batch-*"], "maxCPUs": 8},
        {"name": "reserved", "namespaces": ["*"]},
    ]
    loads = [{"name": "ai", "level": "core", "overloadsLevelInBalloon": True}]
    config, said = migrated(plugin("BalloonsPolicy", balloonTypes=types, loadClasses=loads))
    node = Node(WIDE, **config)
    assert len({cpu // 2 for cpu in node.add("llm", burstable(4, 4))}) == 4
    assert node.add("dns", guaranteed(1), namespace="kube-system") == {0}
    dropped = not_carried_over(said)
    assert all(x in dropped for x in ("[0].minCPUs", '"NotIn"', '"batch" is a pool', "[2].maxCPUs"))
    assert "loadClasses" not in dropped


def test_cri_resource_manager_as_a_file_and_as_a_config_map(migrated):
    policy = "Active: topology-aware\nReservedResources: {CPU: 'cpuset:0-1'}\n"
    policy += "topology-aware: {PreferSharedCPUs: true, New: 1}\n"
    as_file, said = migrated({"policy": yaml.safe_load(policy), "logger": {"Debug": "policy"}})
    config_map = {
        "kind": "ConfigMap",
        "metadata": {"name": "cri-resmgr-config.default"},
        "data": {"policy": policy},
    }
    assert migrated(config_map)[0] == as_file
    assert as_file["reserved"] == {"cpus": "0-1", "strict": True} and as_file["preferSharedCPUs"]
    assert all(x in not_carried_over(said) for x in ("logger", "policy.topology-aware.New"))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"kind": "Pod"}, "it holds no KubeletConfiguration"),
        ([1], "it holds no KubeletConfiguration"),
        (STATIC | {"reservedSystemCPUs": "3-x"}, "line 3: reservedSystemCPUs"),
        (STATIC | {"cpuManagerPolicy": "statik"}, 'did you mean "static"'),
        (plugin("BalloonsPolicy", balloonTypes={"a": 1}), "balloonTypes must be a list"),
        (plugin("BalloonsPolicy", reservedPoolNamespaces=["["]), "is malformed"),
        ({"kind": "List", "items": [STATIC, plugin("BalloonsPolicy")]}, "cannot both be in use"),
        (
            {"kind": "List", "items": [plugin("BalloonsPolicy"), plugin("TopologyAwarePolicy")]},
            "the same nodes",
        ),
    ],
)
def test_unusable_input(nearfar, document, words):
    result = nearfar("migrate", "-", input=yaml.safe_dump(document))
    assert (result.exit_code, result.stdout) == (2, "") and words in result.stderr


@pytest.mark.parametrize("document", [STATIC, plugin("BalloonsPolicy"), {"policy": {"Active": "static"}}])
def test_config_points_to_migrate(nearfar, document):
    result = nearfar("lint", "--config", "-", input=yaml.safe_dump(document))
    assert result.exit_code == 2 and "`nearfar migrate` translates it" in result.stderr


@pytest.mark.parametrize(
    ("document", "pins"),
    [
        (plugin("TopologyAwarePolicy"), True),
        (plugin("TopologyAwarePolicy", pinMemory=False), False),
        (plugin("BalloonsPolicy", pinMemory=True), True),
        (plugin("BalloonsPolicy", pinMemory=False), False),
        ({"policy": {"Active": "topology-aware"}}, True),
        ({"policy": {"Active": "balloons", "balloons": {"PinMemory": False}}}, False),
        ({"policy": {"Active": "static"}}, False),
        (kubelet(memoryManagerPolicy="Static"), True),
        (kubelet(), False),
    ],
)
def test_memory_is_pinned_only_where_it_was(migrated, document, pins):
    config, said = migrated(document)
    assert Configuration(yaml.safe_dump(config), "").for_node({}).memory.pin == pins
    assert ("memory.pin: true" in said) == pins


def test_a_group_that_did_not_pin_memory_does_not_inherit_it(migrated):
    items = [plugin("TopologyAwarePolicy"), plugin("TopologyAwarePolicy", "group.free", pinMemory=False)]
    configuration = Configuration(yaml.safe_dump(migrated({"kind": "List", "items": items})[0]), "")
    assert [configuration.for_node(x).memory.pin for x in ({}, {"config.nri/group": "free"})] == [True, False]


def test_a_balloon_type_that_alone_pinned_memory_still_does(migrated):
    types = [{"name": "db", "namespaces": ["default"], "preferNewBalloons": True, "pinMemory": True}]
    config, _ = migrated(plugin("BalloonsPolicy", pinMemory=False, balloonTypes=types))
    assert "memory" not in config
    (policy,) = (each for each in config["policies"] if each["name"] == "db")
    assert policy["preferences"].items() >= {("pin-memory", True), ("memory.preserve", False)}
