"""What lint calls an error is refused by the engine, on machines of every kind."""

import json
import random

import pytest

from agent.config.model import Settings
from agent.dry_run.planning import plan
from tests.support.settings import settings_from_text
from tests.unit.manifests.samples import container, findings, pod, read, required_cpus
from topology.synthetic import synthetic_machine

MACHINES = [
    synthetic_machine(spec)
    for spec in (
        "2x2x6x2,isolated=12-23,efficiency=36-47",
        "sockets=2,dies=2,l3=2,cores=2,threads=8,arch=arm64",
    )
]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
WHOLE = {"wholeCores": True}
ISOLATED = {"nodeSelector": {"isolated": "true"}}


def sized(name, cpu):
    return container(name, cpu=cpu, memory="64Mi")


def ruled(placement, *containers, preferences=None, **fields):
    annotations = {f"nearfar/{key}": value for key, value in (preferences or {}).items()}
    annotations["nearfar/placement"] = json.dumps(placement, indent=1)
    return pod("p", *(containers or [sized("a", 2), sized("b", 2)]), annotations=annotations, **fields)


def peer(kind, key, **whom):
    return {kind: {REQUIRED: [{"topologyKey": key, **whom}]}}


def near(name, key):
    return peer("podAffinity", key, containers=[name])


def apart(name, key):
    return peer("podAntiAffinity", key, containers=[name])


def errors(tmp_path, manifest, variants=None):
    return [
        each.message for each in findings(tmp_path, manifest, variants=variants) if each.severity == "error"
    ]


def starts_somewhere(tmp_path, manifest, settings=None):
    manifests = read(tmp_path, manifest)
    return any(not plan(manifests, each, settings or Settings()).report().refused for each in MACHINES)


DB = {"labelSelector": {"matchLabels": {"app": "db"}}}
HOPELESS = {
    "it does not request whole CPUs": ruled({"*": WHOLE}, sized("a", 2), sized("b", "100m")),
    'the container "setup" is refused': ruled({"setup": WHOLE}, initContainers=[sized("setup", 0.5)]),
    "the pod is Burstable": ruled({"a": WHOLE}, container("a", cpu=2)),
    "it prefers shared CPUs": ruled({"a": WHOLE}, preferences={"prefer-shared-cpus": "true"}),
    "kubernetes.io/hostname stands for": ruled(
        {"*": {"nodeSelector": {"kubernetes.io/hostname": "worker-3"}}}
    ),
    "topology.kubernetes.io/zone stands for": ruled(
        {"a": required_cpus([("topology.kubernetes.io/zone", "In", "eu-1a")])}
    ),
    "can be linux": ruled({"a": {"nodeSelector": {"kubernetes.io/os": "windows"}}}),
    "can be amd64, arm64": ruled({"a": {"nodeSelector": {"kubernetes.io/arch": "x86_64"}}}),
    "can be performance or efficiency": ruled({"a": {"nodeSelector": {"core-type": "fast"}}}),
    "an empty term": ruled({"a": required_cpus([])}),
    "zone=numa/0 and also numa=1": ruled({"*": {"nodeName": "numa/0"}, "a": {"nodeSelector": {"numa": "1"}}}),
    "no CPU can match": ruled(
        {"a": required_cpus([("l3", "Gt", "1"), ("l3", "Lt", "3"), ("l3", "NotIn", "2")])}
    ),
    "it needs shared CPUs": ruled({"a": ISOLATED}, sized("a", "500m")),
    "only isolated ones": ruled({"a": ISOLATED}, sized("a", "1500m")),
    "its rules allow none": ruled(
        {"a": {"nodeSelector": {"isolated": "false"}}}, preferences={"require-isolated-cpus": "true"}
    ),
    "it requests 9 CPUs": ruled({"a": {"within": "core"}}, sized("a", 9)),
    "it requests 10 CPUs": ruled({"a": {"nodeName": "core/1"}}, sized("a", 10)),
    "the term matches none": ruled({"a": peer("podAffinity", "numa")}),
    "as app=db, and also in another socket": ruled(
        {"a": peer("podAffinity", "core", **DB) | peer("podAntiAffinity", "socket", **DB)}
    ),
    'as "a", and also in another numa': ruled({"b": near("a", "numa"), "a": apart("b", "numa")}),
    "all CPUs have the same machine": ruled({"a": apart("b", "topology.kubernetes.io/region")}),
    "both must use numa=1": ruled({"*": {"nodeName": "numa/1"}, "a": apart("b", "numa")}),
    "none in common": ruled({"b": near("a", "numa") | {"nodeName": "numa/0"}, "a": {"nodeName": "numa/1"}}),
    "which wholeCores forbids": ruled({"b": near("a", "core"), "a": WHOLE}),
}
POSSIBLE = {
    "an own entry wins": ruled({"*": WHOLE, "b": {"wholeCores": False}}, sized("a", 2), sized("b", "100m")),
    "a small init container": ruled({"*": WHOLE}, initContainers=[sized("setup", 0.5)]),
    "a mixed container": ruled({"a": WHOLE}, sized("a", "1500m")),
    "an untrusted wish is ignored": ruled({"a": WHOLE}, preferences={"prefer-reserved-cpus": "true"}),
    "one term of two": ruled({"a": required_cpus([("numa", "In", "x")], [("numa", "Gt", "0")])}),
    "a pasted NotIn": ruled({"a": required_cpus([("kubernetes.io/hostname", "NotIn", "worker-3")])}),
    "os and arch": ruled(
        {"*": {"nodeSelector": {"kubernetes.io/os": "linux", "kubernetes.io/arch": "arm64"}}}
    ),
    "isolated CPUs": ruled({"a": ISOLATED}),
    "the shared part of a mixed one": ruled(
        {"a": WHOLE, "b": near("a", "core")}, sized("a", "1500m"), sized("b", "200m")
    ),
    "eight threads": ruled({"a": {"within": "core"}}, sized("a", 8)),
    "one socket, two nodes": ruled({"a": near("b", "socket") | apart("b", "numa")}),
    "an init container has ended": ruled(
        {"a": apart("setup", "machine")}, initContainers=[sized("setup", 1)]
    ),
    "the first of its group": ruled(
        {"a": peer("podAffinity", "numa", **DB) | peer("podAntiAffinity", "numa", **DB)}, labels={"app": "db"}
    ),
}


@pytest.mark.parametrize(("cause", "manifest"), HOPELESS.items(), ids=HOPELESS)
def test_what_no_machine_admits_is_an_error(tmp_path, cause, manifest):
    (error,) = errors(tmp_path, manifest)
    assert cause in error
    assert not starts_somewhere(tmp_path, manifest)


@pytest.mark.parametrize("manifest", POSSIBLE.values(), ids=POSSIBLE)
def test_what_some_machine_admits_is_clean(tmp_path, manifest):
    assert findings(tmp_path, manifest) == []
    assert starts_somewhere(tmp_path, manifest)


@pytest.mark.parametrize(
    ("entry", "config", "refused"),
    [
        (WHOLE, "preferSharedCPUs: true", True),
        (WHOLE, "reservedPoolNamespaces: [default]", True),
        ({"within": "rack"}, "{}", True),
        (near("b", "rack"), "{}", True),
        (apart("b", "rack"), "{}", False),
        (required_cpus([("disk", "DoesNotExist")]), "{}", False),
        ({"nodeSelector": {"disk": "ssd"}}, "zones: [{zone: socket/1, labels: {disk: hdd}}]", True),
        ({"nodeSelector": {"disk": "ssd"}}, "zones: [{zone: socket/1, labels: {disk: ssd}}]", False),
    ],
)
def test_a_configuration_decides_the_rest(tmp_path, entry, config, refused):
    manifest, settings = ruled({"a": entry}), settings_from_text(config)
    assert errors(tmp_path, manifest) == []
    assert bool(errors(tmp_path, manifest, [settings])) == refused
    assert starts_somewhere(tmp_path, manifest, settings) != refused


def test_a_hopeless_rule_of_a_container_that_starts_first_is_a_warning(tmp_path):
    manifest = ruled({"a": near("b", "numa"), "b": apart("a", "numa")})
    (finding,) = findings(tmp_path, manifest)
    assert (finding.severity, starts_somewhere(tmp_path, manifest)) == ("warning", True)
    assert 'a required rule of "a" can never be met' in finding.message


def test_one_node_that_admits_it_is_enough(tmp_path):
    assert errors(tmp_path, ruled({"a": WHOLE}), [Settings(prefer_shared_cpus=True), Settings()]) == []


def test_a_pasted_label_of_nodes_is_said_to_refuse(tmp_path):
    (warning,) = findings(
        tmp_path, ruled({"*": {"nodeSelector": {"node.kubernetes.io/instance-type": "m5"}}})
    )
    assert "is a label of nodes" in warning.message
    assert "refused unless the configuration defines it" in warning.message


def random_entry(rng, other):
    key = rng.choice(["numa", "socket", "core"])
    operator = rng.choice(["In", "NotIn", "Gt", "Lt"])
    choices = [
        WHOLE,
        {"within": key},
        {"nodeName": f"{key}/{rng.randrange(2)}"},
        {"nodeSelector": {"isolated": rng.choice(["true", "false"])}},
        required_cpus([(key, operator, str(rng.randrange(2)))]),
        near(other, key),
        apart(other, rng.choice(["numa", "socket", "core", "machine"])),
    ]
    return {field: value for each in rng.sample(choices, rng.randrange(4)) for field, value in each.items()}


def test_an_error_is_never_a_false_alarm(tmp_path):
    rng, failed = random.Random(1), 0
    for _ in range(150):
        containers = [sized(name, rng.choice(["200m", 1, "1500m", 2, 2])) for name in "ab"]
        manifest = ruled({"a": random_entry(rng, "b"), "b": random_entry(rng, "a")}, *containers)
        if found := errors(tmp_path, manifest):
            failed += 1
            assert not starts_somewhere(tmp_path, manifest), found
    assert failed > 30


def test_a_policy_that_cannot_be_met_is_an_error_of_the_pods_that_it_selects(tmp_path):
    settings = settings_from_text(
        "policies: [{name: tiny, select: {container: a}, placement: {within: core}}]"
    )
    [error] = errors(tmp_path, pod("p", sized("a", 9), sized("b", 9)), [settings])
    assert error.startswith('the policy "tiny": the container "a" is refused on every machine')
    assert not starts_somewhere(tmp_path, pod("p", sized("a", 9)), settings)


def test_a_sidecar_costs_nothing_where_a_policy_gives_exclusive_cpus(tmp_path):
    manifest = pod("p", sized("a", 2), container("side"))
    text = "policies: [{name: a, select: {}, placement: {wholeCores: true}, preferences: {exclusive: true}}]"
    assert "makes the pod Burstable" in findings(tmp_path, manifest)[0].message
    assert findings(tmp_path, manifest, variants=[settings_from_text(text)]) == []


@pytest.mark.parametrize(
    ("fields", "cpu", "words"),
    [
        ({"own": "l3"}, "500m", "own needs exclusive CPUs"),
        ({"distribute": "numa"}, "500m", "distribute needs exclusive CPUs"),
        ({"threadsPerCore": 1}, "500m", "threadsPerCore needs exclusive CPUs"),
        ({"threadsPerCore": 1, "within": "core"}, 2, "cannot be on separate cores"),
        ({"own": "machine"}, 2, "one CPU is always reserved"),
        ({"distribute": "rack"}, 2, 'no CPU has the label "rack"'),
    ],
)
def test_shapes_that_no_machine_has(tmp_path, fields, cpu, words):
    manifest, trusting = ruled({"a": fields}, sized("a", cpu)), Settings(trusted_namespaces=("*",))
    [error] = errors(tmp_path, manifest, [trusting])
    assert words in error and not starts_somewhere(tmp_path, manifest, trusting)


def test_own_is_an_error_only_where_the_namespace_is_known_to_be_untrusted(tmp_path):
    manifest = ruled({"a": {"own": "l3"}}, sized("a", 2))
    assert errors(tmp_path, manifest) == []
    assert "is not in trustedNamespaces" in errors(tmp_path, manifest, [Settings()])[0]
