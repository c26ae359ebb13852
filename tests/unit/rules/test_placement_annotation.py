import pytest

from agent.rules.model import (
    EVERY_LEVEL,
    ZONE_NAME,
    CpuRequirement,
    Reach,
    Strength,
    TaintEffect,
    Toleration,
)
from tests.unit.rules.subjects import CACHE, ENFORCED, PREFERRED, REQUIRED, Subject, matches, rules_of

NAME_LABEL = "kubernetes.io/metadata.name"

SPREAD = {"maxSkew": 1, "topologyKey": "l3", "whenUnsatisfiable": "ScheduleAnyway"}


def placed(entry, labels=None):
    return rules_of({"nearfar/placement": {"a": entry}}, labels=labels)


def anti(**term):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": "l3", **term}]}}


def needs(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def on_cpus(*terms):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}


def test_node_name_and_selector_are_required():
    rules = rules_of(
        {"nearfar/placement": "a:\n  nodeName: numa/1\n  nodeSelector: {isolated: true, die: 0}"}
    )
    assert [rule.terms for rule in rules.cpus] == [
        ((CpuRequirement(key, "In", (value,)),),)
        for key, value in ((ZONE_NAME, "numa/1"), ("isolated", "true"), ("die", "0"))
    ]
    assert {rule.strength for rule in rules.cpus} == {Strength.REQUIRED}
    assert (rules.cpus[0].source, rules.cpus[0].target) == ("nearfar/placement, line 2", "zone=numa/1")


def test_node_affinity_keeps_terms_apart():
    first = {
        "matchExpressions": [needs("numa", "Gt", "0")],
        "matchFields": [needs("metadata.name", "NotIn", "l3/2")],
    }
    second = {"matchExpressions": [needs("ssd", "Exists")]}
    preferences = [{"weight": 7, "preference": second}, {"weight": 1, "preference": {}}]
    hard, soft = placed(
        {"nodeAffinity": {ENFORCED: {"nodeSelectorTerms": [first, second]}, PREFERRED: preferences}}
    ).cpus
    assert hard.terms == (
        (CpuRequirement("numa", "Gt", ("0",)), CpuRequirement(ZONE_NAME, "NotIn", ("l3/2",))),
        (CpuRequirement("ssd", "Exists"),),
    )
    assert (hard.strength, hard.target) == (Strength.ENFORCED, "numa>0, zone!=l3/2 or ssd is set")
    assert (soft.strength, soft.weight) == (Strength.PREFERRED, 7)


@pytest.mark.parametrize(
    ("key", "label"),
    [
        ("kubernetes.io/hostname", "numa"),
        ("topology.kubernetes.io/zone", "socket"),
        ("failure-domain.beta.kubernetes.io/zone", "socket"),
        ("topology.kubernetes.io/region", "machine"),
        ("failure-domain.beta.kubernetes.io/region", "machine"),
        ("example.com/rack", "example.com/rack"),
    ],
)
def test_a_pasted_block_means_zones(key, label):
    rules = placed(
        {"affinity": anti(labelSelector={}, topologyKey=key), "nodeSelector": {key: "0"}, "within": key}
    )
    assert rules.peers[0].topology_key == rules.cpus[0].terms[0][0].key == rules.within == label


@pytest.mark.parametrize(
    ("selector", "expected"),
    [
        pytest.param({}, True, id="empty selects all"),
        pytest.param({"matchLabels": {"app": "web"}}, True, id="label"),
        pytest.param({"matchLabels": {"app": "web", "tier": "x"}}, False, id="labels are ANDed"),
        pytest.param({"matchLabels": {"empty": ""}}, True, id="empty value"),
        pytest.param({"matchExpressions": [needs("app", "In", "db", "web")]}, True, id="In"),
        pytest.param({"matchExpressions": [needs("app", "NotIn", "web")]}, False, id="NotIn"),
        pytest.param(
            {"matchExpressions": [needs("tier", "NotIn", "x")]}, True, id="NotIn of a missing label"
        ),
        pytest.param({"matchExpressions": [needs("tier", "Exists")]}, False, id="Exists"),
        pytest.param({"matchExpressions": [needs("tier", "DoesNotExist")]}, True, id="DoesNotExist"),
        pytest.param(None, False, id="null selects none"),
    ],
)
def test_label_selector(selector, expected):
    rules = placed(anti(labelSelector=selector))
    (rule,) = rules.peers
    assert (matches(rule), rule.reach, rule.skips_own_pod) == (expected, Reach.NAMESPACE, True)
    assert bool(rules.warnings) == (selector is None)


def test_containers_are_a_condition_of_their_own():
    (rule,) = placed(anti(labelSelector={"matchLabels": {"app": "web"}}, containers=["cache"])).peers
    assert [(test.about_pod, test.anchor) for test in rule.conditions] == [
        (True, ("pod/labels/app", {"web"})),
        (False, ("name", {"cache"})),
    ]
    assert (rule.skips_own_pod, rule.target) == (False, "app=web, name=cache")


def test_containers_without_a_selector_are_pod_mates():
    (rule,) = placed(anti(containers=["cache"])).peers
    assert (rule.reach, matches(rule), matches(rule, Subject(name="b"))) == (Reach.POD, True, False)


@pytest.mark.parametrize(
    ("names", "selector", "expected"),
    [
        pytest.param(["x", "y"], None, "xy", id="listed"),
        pytest.param([], {}, "xyz", id="all"),
        pytest.param(["x"], {"matchLabels": {NAME_LABEL: "z"}}, "xz", id="union"),
        pytest.param(["x"], {"matchExpressions": [needs(NAME_LABEL, "NotIn", "x", "y")]}, "xz", id="all but"),
        pytest.param([], {"matchExpressions": [needs(NAME_LABEL, "Exists")]}, "xyz", id="Exists"),
        pytest.param([], {"matchExpressions": [needs(NAME_LABEL, "DoesNotExist")]}, "", id="DoesNotExist"),
    ],
)
def test_namespaces(names, selector, expected):
    (rule,) = placed(anti(labelSelector={}, namespaces=names, namespaceSelector=selector)).peers
    assert rule.reach is Reach.NODE
    assert "".join(name for name in "xyz" if matches(rule, Subject(namespace=name))) == expected


def test_a_preferred_term_on_other_namespace_labels_is_left_out():
    term = {"labelSelector": {}, "topologyKey": "numa", "namespaceSelector": {"matchLabels": {"team": "a"}}}
    rules = placed({"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term}]}})
    assert (rules.peers, rules.refusal) == ((), None)
    assert 'not "team"; the term is left out' in rules.warnings[0]


@pytest.mark.parametrize(
    ("field", "own", "expected"),
    [
        ("matchLabelKeys", {"app": "web"}, True),
        ("matchLabelKeys", {"app": "db"}, False),
        ("matchLabelKeys", {}, True),
        ("mismatchLabelKeys", {"app": "web"}, False),
        ("mismatchLabelKeys", {"app": "db"}, True),
    ],
)
def test_label_keys_take_the_pods_own_values(field, own, expected):
    (rule,) = placed(anti(labelSelector={}, **{field: ["app"]}), labels=own).peers
    assert matches(rule, CACHE) is expected


def test_preferred_anti_affinity_without_a_key_means_every_level():
    (rule,) = placed(
        {"podAntiAffinity": {PREFERRED: [{"weight": 100, "podAffinityTerm": {"labelSelector": {}}}]}}
    ).peers
    assert (rule.topology_key, rule.weight, rule.attracts) == (EVERY_LEVEL, 100, False)


def test_tolerations():
    timed = {"key": "k", "value": "v", "effect": "NoExecute", "tolerationSeconds": -1}
    assert placed(
        {"tolerations": [{"operator": "Exists"}, {"key": "k", "effect": ""}, timed]}
    ).tolerations == (
        Toleration(),
        Toleration("k", ""),
        Toleration("k", "v", TaintEffect.NO_EXECUTE, 0),
    )


def test_a_named_entry_adds_to_the_star_and_wins_single_values():
    common = {"within": "socket", "wholeCores": True, "profile": "pack", "nearDevices": ["eth0"]}
    common |= {"nodeSelector": {"numa": "0", "ssd": "yes"}, **anti(labelSelector={})}
    own = {"within": "l3", "wholeCores": False, "nearDevices": ["eth1"], "nodeSelector": {"numa": "1"}}
    annotations = {"nearfar/placement": {"*": common, "a": own | anti(containers=["b"])}}
    named, other = rules_of(annotations, "a"), rules_of(annotations, "z")
    assert (named.within, named.whole_cores, named.profile) == ("l3", False, "pack")
    assert (named.near_devices, len(named.peers)) == (("eth0", "eth1"), 2)
    assert [rule.target for rule in named.cpus] == ["numa=1", "ssd=yes"]
    assert (other.within, other.whole_cores, len(other.peers)) == ("socket", True, 1)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"wholecores": True}, 'did you mean "wholeCores"?'),
        ({"wholeCores": "true"}, "true or false without quotes"),
        ({"nodeName": "numa1"}, 'did you mean "numa/1"?'),
        ({"nearDevices": "eth1"}, "nearDevices must be a list"),
        ({"profile": "\x1b[2J"}, r'must be a name, not "\x1b[2J"'),
        ({"threadsPerCore": 2}, 'threadsPerCore must be 1, not "2"'),
        ({"distributeOver": "few"}, "fewest"),
        ({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "l3"}]}, "whenUnsatisfiable"),
        ({"topologySpreadConstraints": [SPREAD | {"maxSkew": 0}]}, "maxSkew must be from 1"),
        ({"topologySpreadConstraints": [SPREAD | {"minDomains": 2}]}, "minDomains needs"),
        ({"topologySpreadConstraints": [SPREAD | {"matchLabelKeys": ["a"]}]}, "needs a labelSelector"),
        ({"affinity": anti(), **anti()}, "both under affinity and beside it"),
        (on_cpus(), "at least one term"),
        (on_cpus({"matchExpressions": [needs("numa", "In")]}), "In needs at least one value"),
        (on_cpus({"matchExpressions": [needs("numa", "Exists", "1")]}), "Exists takes no values"),
        (
            on_cpus({"matchExpressions": [needs("numa", "Gt", "1.5")]}),
            "Gt takes exactly one value, an integer",
        ),
        (on_cpus({"matchFields": [needs("name", "In", "numa/1")]}), "only the key metadata.name"),
        ({"nodeAffinity": {PREFERRED: [{"weight": 101, "preference": {}}]}}, "from 1 to 100"),
        (
            {"nodeAffinity": {"requiredDuringScheduling": {}}},
            "requiredDuringSchedulingIgnoredDuringExecution",
        ),
        (anti(topologyKey=""), "topologyKey must not be empty"),
        (
            {"podAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": {}}]}},
            "topologyKey must not be empty",
        ),
        (anti(labelSelector={"app": "web"}), 'unknown field "app"; use matchLabels or matchExpressions'),
        (anti(labelSelector={"matchLabels": {"app": "*"}}), '"*" is not a valid value'),
        (anti(labelSelector={"matchExpressions": [needs("a", "Gt", "1")]}), 'unknown operator "Gt"'),
        (anti(labelSelector={}, namespaceSelector={"matchLabels": {"team": "a"}}), "list the names"),
        (anti(matchLabelKeys=["a"]), "needs a labelSelector"),
        (anti(labelSelector={}, matchLabelKeys=["a"], mismatchLabelKeys=["a"]), '"a" is in both'),
        *(
            ({"tolerations": [{"key": "k", "operator": "Gt", "value": value}]}, "must be an integer")
            for value in (None, "", "high", "07", "+7", "-0", "1.5", str(2**63))
        ),
        ({"tolerations": [{"operator": "Lt", "value": "1"}]}, "without a key needs operator: Exists"),
        ({"tolerations": [{"value": "v"}]}, "without a key needs operator: Exists"),
        ({"tolerations": [{"key": "k", "operator": "Exists", "value": "v"}]}, "takes no value"),
        ({"tolerations": [{"key": "k", "tolerationSeconds": 1}]}, "needs effect: NoExecute"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_entry_refuses_every_container(entry, cause):
    rules = rules_of({"nearfar/placement": {"a": entry}}, "another")
    assert rules.refusal.startswith("nearfar/placement, line 1: ")
    assert cause in rules.refusal


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        ("within: numa", 'line 1: "within" is a field, not a container'),
        ("podAffinity: {}", 'line 1: "podAffinity" is a field, not a container'),
        ("*:\n  within: numa", "line 1: invalid YAML: text that begins with * needs quotes"),
        ("a: {}\n---\nb: {within: numa}", "line 3: there is a second YAML document"),
    ],
)
def test_a_malformed_document_refuses(text, refusal):
    assert refusal in rules_of({"nearfar/placement": text}).refusal


def test_a_block_pasted_without_a_container_is_warned_of():
    (warning,) = rules_of({"nearfar/placement": {"affinity": anti(labelSelector={})}}).warnings
    assert '"affinity" is read as a container\'s name' in warning
