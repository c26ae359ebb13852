import gc
import weakref

import pytest

from agent.rules import size_limits
from agent.rules.compile import compile_pod
from tests.unit.rules.subjects import REQUIRED, rules_of

ANYONE = {"operator": "AlwaysTrue"}


def one(key, operator, values):
    return {"a": [{"match": {"key": key, "operator": operator, "values": values}}]}


def outward(count, key):
    return {"a": [{"scope": ANYONE, "match": {"key": key, "operator": "Exists"}}] * count}


@pytest.mark.parametrize(
    ("build", "limit", "cause"),
    [
        (lambda n: "a: [b]".ljust(n), size_limits.CHARACTERS, "too many characters in annotations"),
        (lambda n: "a: [&b b" + ", *b" * n + "]", size_limits.YAML.aliases, "too many aliases"),
        (lambda n: "a: [b]\n" + "".join(f"c{i}:\n" for i in range(n)), 2046, "too many YAML values"),
        (lambda n: {f"a{i or ''}": [f"b{i}"] for i in range(n)}, size_limits.RULES // 2, "too many rules;"),
        (lambda n: outward(n, "name"), size_limits.OUTWARD_RULES, "too many rules that look outside"),
        (
            lambda n: outward(n, ":id" * 8),
            size_limits.OUTWARD_TESTS // 8,
            "too many conditions that look outside",
        ),
        (lambda n: one(":id" * n, "Exists", []), size_limits.JOINT_KEY_PARTS, "the joint key has 9 parts"),
        (lambda n: one("id", "In", ["x"] * n), size_limits.VALUES, "values has 257 items"),
        (lambda n: one("id", "In", ["x" * n]), size_limits.TEXT_LENGTH, "has 513 characters"),
        (
            lambda n: one("id", "Matches", ["?" * n]),
            size_limits.PATTERN_LENGTH,
            "a pattern has 257 characters",
        ),
        (lambda n: one("id", "MatchesAny", ["x*"] * n), size_limits.PATTERNS, "too many patterns;"),
        (
            lambda n: one("id", "MatchesAny", ["*?*"] * n),
            size_limits.PATTERNS // 8,
            "this one counts 8 times",
        ),
        (lambda n: one("id", "MatchesAny", ["?" * 64] * n), 8, "too many characters in patterns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_limit_admits_its_value_and_no_more(build, limit, cause):
    within, beyond = (rules_of({"nearfar/affinity": build(count)}) for count in (limit, limit + 1))
    assert (bool(within.peers), within.warnings) == (True, ())
    assert beyond.peers == ()
    assert cause in beyond.warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param("[" * 30_000, "nested too deeply", id="brackets"),
        pytest.param("- " * 30_000, "nested too deeply", id="dashes"),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(30)),
            "nested too deeply",
            id="nesting through aliases",
        ),
        pytest.param(
            "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(9)),
            "too many YAML values",
            id="aliases that multiply",
        ),
        pytest.param("a: &a [*a]", "an alias without an anchor", id="a cycle"),
    ],
)
def test_a_text_built_to_be_costly_spoils_only_itself(text, cause):
    rules = rules_of({"nearfar/placement": text, "nearfar/affinity": "a: [b]"})
    assert cause in rules.refusal
    assert len(rules.peers) == 1


def test_hints_cannot_crowd_out_hard_rules():
    placement = {"a": {"podAffinity": {REQUIRED: [{"labelSelector": {}, "topologyKey": "numa"}]}}}
    annotations = {f"movable.nearfar/container.c{n}": "true" for n in range(size_limits.ANNOTATIONS)}
    annotations |= {
        "nearfar/affinity": outward(size_limits.OUTWARD_RULES, "id"),
        "nearfar/placement": placement,
    }
    rules = rules_of(annotations)
    assert ([rule.target for rule in rules.peers], rules.refusal) == (["any pod"], None)
    assert "too many annotations" in rules.warnings[0]
    assert "too many rules" in rules.warnings[1]


@pytest.mark.parametrize(
    "hints",
    [
        {f"movable.nearfar/container.c{n}": "true" for n in range(size_limits.ANNOTATIONS)},
        {"nearfar/affinity": "a: [b]".ljust(size_limits.CHARACTERS)},
    ],
    ids=["annotations", "characters"],
)
def test_hints_cannot_crowd_out_preferences_that_refuse(hints):
    hard = {"nearfar/require-isolated-cpus": "a: true", "nearfar/strict.topologyhints": "a: true"}
    preferences = rules_of(hints | hard).preferences
    assert (preferences.require_isolated, preferences.hints.strict) == (True, True)


def test_pods_with_equal_annotations_share_their_rules_while_one_lives():
    first = compile_pod({"nearfar/affinity": "shared: [b]", "kubernetes.io/config.seen": "1"})
    assert compile_pod({"nearfar/affinity": "shared: [b]", "kubernetes.io/config.seen": "2"}) is first
    assert first.for_container("x") is first.for_container("y")
    reference = weakref.ref(first)
    del first
    gc.collect()
    assert reference() is None
