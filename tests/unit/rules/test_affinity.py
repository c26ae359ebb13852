import pytest

from agent.rules.compile import compile_pod
from agent.rules.model import Reach
from tests.unit.rules.subjects import CACHE, Subject, matches, rules_of

ANYONE = {"operator": "AlwaysTrue"}


def rule_of(match, annotation="nearfar/affinity", **fields):
    (rule,) = rules_of({annotation: {"a": [{"match": match, **fields}]}}).peers
    return rule


def targets(text, owner):
    return [rule.target for rule in rules_of({"nearfar/affinity": text}, owner).peers]


@pytest.mark.parametrize(
    ("operator", "values", "present", "missing"),
    [
        ("Equals", ["web"], True, False),
        ("Equals", ["we*"], False, False),
        ("Equals", ["*"], True, False),
        ("NotEqual", ["web"], False, True),
        ("NotEqual", ["*"], True, True),
        ("In", ["db", "web"], True, False),
        ("In", ["db", "*"], True, False),
        ("In", [], False, False),
        ("NotIn", ["db"], True, True),
        ("NotIn", ["*"], False, True),
        ("Exists", [], True, False),
        ("NotExist", [], False, True),
        ("NotExists", [], False, True),
        ("Matches", ["w?b"], True, False),
        ("Matches", ["web"], True, False),
        ("Matches", ["["], False, False),
        ("MatchesNot", ["w*"], False, True),
        ("MatchesNot", ["["], True, True),
        ("MatchesAny", ["d*", "w*"], True, False),
        ("MatchesAny", [], False, False),
        ("MatchesNone", ["d*", "web"], False, True),
        ("MatchesNone", [], True, True),
        ("AlwaysTrue", ["ignored"], True, True),
    ],
    ids=str,
)
def test_operator(operator, values, present, missing):
    rule = rule_of({"key": "pod/labels/app", "operator": operator, "values": values})
    assert (matches(rule, CACHE), matches(rule, Subject())) == (present, missing)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("name", "cache"),
        ("name/", "cache"),
        ("name/x", "cache"),
        ("namespace", "shop"),
        ("id", "c1"),
        ("qosclass", "Burstable"),
        ("pod/qosclass", "Burstable"),
        ("pod/namespace", "shop"),
        ("pod/uid", "u1"),
        ("pod/id", "s1"),
        ("pod//./name", "web-0"),
        ("tags/tier", "hot"),
        ("labels/io.kubernetes.container.name", "cache"),
        ("io.kubernetes.container.name", "cache"),
        ("pod/labels/app.kubernetes.io/name", "store"),
        ("pod/labels/empty", ""),
        (":pod/name:name", "web-0:cache"),
        (":::pod/name:name", "web-0:cache"),
        (":,-pod/name,name", "web-0-cache"),
        ("pod/name:name", "web-0:cache"),
        (",-pod/name,name", "web-0-cache"),
        ("::pod/name:name", "web-0:cache"),
        (":-pod/name:name", "web-0-cache"),
        (":pod/qosclass:pod/name:name", "Burstable:web-0:cache"),
        (":tags/none:name", ":cache"),
        (":tags/none:pod/labels/empty", ":"),
    ],
)
def test_key(key, value):
    rules = rules_of(
        {"nearfar/affinity": {"a": [{"match": {"key": key, "operator": "In", "values": [value]}}]}}
    )
    assert matches(rules.peers[0])
    assert not matches(rules.peers[0], Subject())
    assert rules.warnings == ()


def test_a_joint_key_is_missing_when_all_its_parts_are():
    assert not matches(rule_of({"key": ":tags/x:tags/y", "operator": "Exists"}))


@pytest.mark.parametrize(
    ("key", "advice"),
    [
        ("uid", 'did you mean "id"?'),
        ("/name", 'did you mean "name"?'),
        ("pod/label/app", 'did you mean "pod/labels/app"?'),
        ("app", 'a pod\'s label is "pod/labels/app"'),
        ("pod/tags/tier", 'the key "pod/tags/tier"'),
        ("", 'the key ""'),
    ],
)
def test_an_unknown_key_is_missing_and_warned_of(key, advice):
    rules = rules_of({"nearfar/affinity": {"a": [{"match": {"key": key, "operator": "NotExist"}}]}})
    assert matches(rules.peers[0])
    assert advice in rules.warnings[0]


@pytest.mark.parametrize(
    ("name", "weight", "attracts", "size"),
    [
        ("affinity", None, True, 1),
        ("affinity", 0, True, 1),
        ("affinity", 5.0, True, 5),
        ("affinity", -5, False, 5),
        ("affinity", 2**31 - 1, True, 1000),
        ("anti-affinity", 0, False, 1),
        ("anti-affinity", 5, False, 5),
        ("anti-affinity", -5, True, 5),
        ("anti-affinity", -(2**31), True, 1000),
    ],
)
def test_weight(name, weight, attracts, size):
    rule = rule_of(ANYONE, f"nearfar/{name}", weight=weight)
    assert (rule.attracts, rule.weight) == (attracts, size)


def test_a_scope_replaces_the_pod():
    name = {"key": "name", "operator": "Equals", "values": ["cache"]}
    scoped = rule_of(name, scope={"key": ":namespace:pod/name", "operator": "Matches", "values": ["shop:*"]})
    assert rule_of(name).reach is Reach.POD
    assert rule_of(name, scope=ANYONE).reach is scoped.reach is Reach.NODE
    assert [(test.about_pod, test.anchor) for test in scoped.conditions] == [
        (True, None),
        (False, ("name", {"cache"})),
    ]


def test_conditions_with_one_meaning_are_equal():
    spellings = [("namespace", "Equals"), ("pod/namespace", "In"), ("namespace/", "Matches")]
    assert len({rule_of({"key": k, "operator": op, "values": ["x"]}).conditions for k, op in spellings}) == 1
    assert (
        len({rule_of({"key": "id", "operator": op, "values": ["x"]}).conditions for op in ("In", "NotIn")})
        == 2
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("a: [b, c]", {"a": ["name=b", "name=c"], "b": ["name=a"], "d": []}, id="mirrored"),
        pytest.param("a: [b, b]\nb: [a]", {"a": ["name=b"], "b": ["name=a"]}, id="a pair counts once"),
        pytest.param("a: [b]\nb: [c]", {"a": ["name=b"], "c": ["name=b"]}, id="not transitive"),
        pytest.param('a: ["*", b]', {"a": ["any container of its pod"], "b": ["name=a"], "c": []}, id="star"),
        pytest.param("no: [010, 1.0]", {"no": ["name=010", "name=1.0"]}, id="scalars as typed"),
        pytest.param("a: &x [c]\nb: *x", {"c": ["name=a", "name=b"]}, id="alias"),
        pytest.param('{"a":["b"]}', {"a": ["name=b"]}, id="JSON"),
        pytest.param("a:\nb: []", {"a": [], "b": []}, id="no rules"),
        pytest.param("", {"a": []}, id="empty"),
    ],
)
def test_shorthand(text, expected):
    assert {owner: targets(text, owner) for owner in expected} == expected
    assert compile_pod({"nearfar/affinity": text}).findings == []


def test_full_rules_are_one_way_and_take_fields_in_any_case():
    text = "a:\n- MATCH: {Key: name, operator: In, values: [b]}"
    assert (targets(text, "a"), targets(text, "b")) == (["name=b"], [])
    assert compile_pod({"nearfar/affinity": text}).names == ("a", "b")


@pytest.mark.parametrize("second", ["a: [c]", "a: [", "*c", "@", "a: [c]\na: [c]", "- " * 30])
def test_a_second_document_is_ignored_with_a_warning(second):
    rules = rules_of({"nearfar/affinity": f"a: [b]\n---\n{second}"})
    assert [rule.target for rule in rules.peers] == ["name=b"]
    assert rules.warnings == ("nearfar/affinity, line 3: only the first YAML document is read",)


def test_empty_documents_do_not_count():
    rules = rules_of({"nearfar/affinity": "---\n---\na: [b]\n---\n"})
    assert ([rule.target for rule in rules.peers], rules.warnings) == (["name=b"], ())


@pytest.mark.parametrize(
    "items", ["null, {match: {operator: AlwaysTrue}}", "{match: {operator: AlwaysTrue}}, ~"]
)
def test_a_null_among_full_rules_is_called_empty(items):
    rules = rules_of({"nearfar/affinity": f"a: [{items}]"})
    assert (rules.peers, rules.warnings) == ((), ("nearfar/affinity, line 1: an item of a is empty",))


def test_the_first_prefix_present_wins_for_each_annotation():
    rules = rules_of(
        {
            "cri-resource-manager.intel.com/affinity": "a: [old]",
            "resource-policy.nri.io/affinity": "a: [new]",
            "cri-resource-manager.intel.com/anti-affinity": "a: [foe]",
        }
    )
    assert [(rule.target, rule.attracts) for rule in rules.peers] == [("name=new", True), ("name=foe", False)]


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("a: b", 1, 'a must be a list, not "b"'),
        ("[a]", 1, "must be a mapping from container names to lists"),
        ("a: [b]\na: [c]", 2, '"a" is given twice, first on line 1'),
        ("a: [*]", 1, "needs quotes"),
        ("a: [b\nc: d", 2, "invalid YAML"),
        ("a:\n- \n- match: {operator: AlwaysTrue}", 2, "an item of a is empty"),
        ("a: [b]\nc:\n- match: {operator: AlwaysTrue}", 3, "cannot be mixed"),
        ("a:\n- weight: 1", 2, 'lacks the field "match"'),
        ("a:\n- match: {operator: AlwaysTrue}\n  scope: {}", 3, 'scope lacks the field "operator"'),
        ("a:\n- mach: {}", 2, 'unknown field "mach"; did you mean "match"?'),
        ("a:\n- match: {op: In}", 2, 'unknown field "op"; use key, operator or values'),
        ("a:\n- match: {key: name, operator: equals}", 2, 'did you mean "Equals"?'),
        ("a:\n- match: {key: name, operator: Equals}", 2, "Equals takes exactly one value, not 0"),
        ("a:\n- match: {key: name, operator: Exists, values: [x]}", 2, "Exists takes no values, not 1"),
        ("a:\n- match: {key: name, operator: In, values: x}", 2, "values must be a list"),
        ("a:\n- match: {operator: AlwaysTrue}\n  weight: '5'", 3, "a number without quotes"),
        ("a:\n- match: {operator: AlwaysTrue}\n  weight: 5.5", 3, "a whole number"),
        ("a:\n- match: {operator: AlwaysTrue}\n  weight: 1e999", 3, "from -2147483648 to 2147483647"),
        ("a: [b]\nc: [\x1b]", 2, r"the character \x1b is not allowed"),
        ("a: [\ud800]", 1, r"the character \ud800 is not allowed"),
        ("a: [!b]", 1, "invalid YAML"),
    ],
)
def test_a_malformed_hint_is_left_out_with_a_warning(text, line, cause):
    rules = rules_of({"nearfar/affinity": text, "nearfar/anti-affinity": "a: [foe]"})
    (warning,) = rules.warnings
    assert warning.startswith(f"nearfar/affinity, line {line}: ")
    assert cause in warning
    assert ([rule.target for rule in rules.peers], rules.refusal) == (["name=foe"], None)
