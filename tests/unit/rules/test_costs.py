"""No legal annotations take long to read. Function calls stand in for time: 100,000 are about 15 ms."""

import cProfile
import pstats

import pytest

from agent.rules import size_limits
from agent.rules.compile import compile_pod
from tests.support.node import placement, settings
from tests.unit.rules.costly import MOST_BYTES, POLICY, cases, flow, read_all
from tests.unit.rules.subjects import REQUIRED, rules_of

CASES = dict(cases())


def calls(*arguments):
    profile = cProfile.Profile()
    profile.runcall(read_all, *arguments)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("name", CASES)
def test_the_costliest_annotations_take_few_calls(name):
    annotations = CASES[name]
    assert len("".join([*annotations, *annotations.values()]).encode()) <= MOST_BYTES
    assert calls(annotations, settings(policies=[POLICY])) < 160_000


def test_under_a_policy_one_more_container_takes_few_calls():
    few, many = (
        calls(CASES["many preferences"], settings(policies=[POLICY]), [f"c{n}" for n in range(count)])
        for count in (100, 1100)
    )
    assert many - few < 1000 * 100


def test_no_number_of_keys_hides_a_hard_rule_or_an_affinity():
    crowd = {f"cold-start.nearfar/container.c{n}": "" for n in range(2 * size_limits.KEYS)}
    ours = {"nearfar/affinity": "a: [b]", "require-isolated-cpus.nearfar/container.a": "true"}
    rules = rules_of(crowd | ours | placement(within="l3"))
    assert (rules.within, rules.preferences.require_isolated, len(rules.peers)) == ("l3", True, 1)
    assert "too many annotations" in rules.warnings[0]


def test_too_many_invalid_values_spoil_their_annotation():
    def read(count):
        return rules_of({"nearfar/movable": flow({"a": True} | {f"c{n}": "x" for n in range(count)})})

    assert read(size_limits.INVALID_VALUES).preferences.movable
    assert "too many invalid values" in read(size_limits.INVALID_VALUES + 1).warnings[0]


def test_patterns_that_are_turned_down_count_too():
    value = flow({f"c{n}": {"claim": [f"{n}*?*".ljust(256, "x")]} for n in range(5)})
    causes = [x.cause for x in compile_pod({"nearfar/irq-affinity": value}).findings]
    assert ["turned down" in x for x in causes] == [False] * 4 + [True]


def test_a_slip_before_a_long_label_still_gets_a_guess():
    rule = {"match": {"key": "pod/label/" + "a" * 30, "operator": "Exists"}}
    (warning,) = rules_of({"nearfar/affinity": {"a": [rule]}}).warnings
    assert warning.endswith(f'did you mean "pod/labels/{"a" * 30}"?')


def test_pods_share_rules_only_if_the_labels_that_those_read_are_equal():
    term = {"labelSelector": {}, "topologyKey": "l3", "matchLabelKeys": ["v"]}
    annotations = placement(podAffinity={REQUIRED: [term]})
    first, same, other, bare = (
        compile_pod(annotations, x) for x in ({"v": "1"}, {"v": "1", "w": "2"}, {"v": "2"}, {})
    )
    assert first is same
    targets = [x.for_container("a").peers[0].target for x in (first, other, bare)]
    assert targets == ["v=1", "v=2", "any pod"]
