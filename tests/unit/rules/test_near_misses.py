import pytest

from agent.rules.compile import compile_pod
from agent.rules.container_names import name_warnings, unknown_names
from tests.unit.rules.subjects import rules_of


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("nearfar.io/affinity", "nearfar/affinity"),
        ("near-far/placement", "nearfar/placement"),
        ("NearFar/movable", "nearfar/movable"),
        ("naerfar/movable", "nearfar/movable"),
        ("nearfar.placement", "nearfar/placement"),
        ("nearfar/afinity", "nearfar/affinity"),
        ("nearfar/antiAffinity", "nearfar/anti-affinity"),
        ("affinity.nearfar/pod", "nearfar/affinity"),
        ("resource-policy.nri.io/placement", "nearfar/placement"),
        ("resource-policy.nri.com/affinity", "resource-policy.nri.io/affinity"),
        ("nri.io/affinity", "resource-policy.nri.io/affinity"),
        ("cri-resource-manager/affinity", "cri-resource-manager.intel.com/affinity"),
        ("prefer-shared-cpu.nearfar/pod", "prefer-shared-cpus.nearfar/pod"),
        ("cpu.preserve.nearfar.io/pod", "cpu.preserve.nearfar/pod"),
        ("movable.nearfar/pods", "movable.nearfar/pod"),
        ("movable.nearfar/db", "movable.nearfar/container.db"),
        ("movable.nearfar/containers.db", "movable.nearfar/container.db"),
        ("movable.nearfar/container-db", "movable.nearfar/container.db"),
    ],
)
def test_a_wrong_prefix_or_key_gets_did_you_mean(typed, meant):
    rules = rules_of({typed: "a: [b]"})
    assert rules.warnings == (f'{typed}: unknown annotation; did you mean "{meant}"?',)
    assert (rules.peers, rules.refusal) == ((), None)


def test_an_unknown_name_under_our_prefix_is_warned_of():
    assert rules_of({"nearfar/zzz": ""}).warnings == ("nearfar/zzz: unknown annotation, so it has no effect",)


@pytest.mark.parametrize(
    "key",
    [
        "kubernetes.io/config.source",
        "nginx.ingress.kubernetes.io/affinity",
        "scheduler.alpha.kubernetes.io/affinity",
        "ad.datadoghq.com/tags",
        "linear.app/priority",
        "noderesource.dev/resources",
        "intel.com/resources",
        "required-plugins.noderesource.dev/pod",
        "devices.nri.io/container.a",
    ],
)
def test_other_annotations_are_left_alone(key):
    assert compile_pod({key: "x"}).findings == []


def test_names_are_checked_against_the_real_ones():
    rules = compile_pod(
        {"nearfar/affinity": "peter:\n- shepe\n- zzz", "movable.nearfar/container.Wolf": "true"}
    )
    real = ["peter", "sheep", "wolf"]
    assert [(finding.message, finding.container) for finding in unknown_names(rules, real)] == [
        ('nearfar/affinity, line 2: the pod has no container "shepe"; did you mean "sheep"?', "sheep"),
        ('nearfar/affinity, line 3: the pod has no container "zzz"', None),
        ('movable.nearfar/container.Wolf: the pod has no container "Wolf"; did you mean "wolf"?', "wolf"),
    ]
    assert [len(name_warnings(rules, name, real)) for name in real] == [0, 1, 1]


@pytest.mark.parametrize(
    ("typed", "real", "warns"),
    [
        ("petre", "peter", True),
        ("shep", "sheep", True),
        ("wollf", "wolf", True),
        ("my_db", "my-db", True),
        ("DB", "db", True),
        ("web-1", "web-2", False),
        ("web-12", "web-21", False),
        ("web1a", "web12a", False),
        ("worker-ab", "worker-ba", False),
        ("worker", "workers", False),
        ("reader", "leader", False),
        ("ingress", "egress", False),
        ("sheep", "sheep", False),
    ],
)
def test_without_the_real_names_only_plain_slips_count(typed, real, warns):
    rules = compile_pod({"nearfar/placement": f"{typed}: {{within: numa}}"})
    expected = (f'nearfar/placement, line 1: it names "{typed}"; did you mean "{real}"?',) if warns else ()
    assert name_warnings(rules, real) == expected


@pytest.mark.parametrize(
    ("typed", "container", "known", "warns"),
    [
        pytest.param("workers", "worker", ["worker"], True, id="a close name that nobody has"),
        pytest.param("workers", "worker", ["worker", "workers"], False, id="a neighbour has it"),
        pytest.param("shep", "sheep", ["sheep", "shep"], False, id="even a plain slip may be a neighbour"),
        pytest.param("web-init", "web-main", ["web-main"], False, id="it may be an init container"),
        pytest.param("init-2", "init-1", ["app"], False, id="init containers are not known"),
    ],
)
def test_with_the_known_names_close_ones_count_too(typed, container, known, warns):
    assert (
        bool(name_warnings(compile_pod({f"movable.nearfar/container.{typed}": "1"}), container, known))
        is warns
    )
