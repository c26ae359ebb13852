import pytest

from agent.rules.model import HintPolicy, HintSource, PathFilter, Preferences
from tests.unit.rules.subjects import rules_of
from topology.machine import Level, MemoryKind

NP, RM = "resource-policy.nri.io", "cri-resource-manager.intel.com"
NAMED = frozenset({HintSource.NAMED})


def hints(**fields):
    return {"hints": HintPolicy(**fields)}


@pytest.mark.parametrize("form", ["{}.nearfar/container.a", "{}.nearfar/pod", "{}.nearfar", "nearfar/{}"])
@pytest.mark.parametrize(
    ("name", "text", "fields"),
    [
        ("prefer-shared-cpus", "F", {"shared": False}),
        ("prefer-isolated-cpus", "1", {"isolated": True}),
        ("require-isolated-cpus", "true", {"isolated": True, "require_isolated": True}),
        ("prefer-reserved-cpus", "True", {"reserved": True}),
        ("hide-hyperthreads", "true\n", {"hide_hyperthreads": True}),
        ("cpu.preserve", "true", {"preserve_cpus": True}),
        ("memory.preserve", "true", {"preserve_memory": True}),
        ("memory-type", "DRAM,pmem", {"memory_kinds": {MemoryKind.DRAM, MemoryKind.PMEM}}),
        ("memory-type", "mixed", {"memory_kinds": set(MemoryKind)}),
        ("cold-start", "duration: 1m30.5s", {"cold_start": 90.5}),
        ("cold-start", "Duration: 500ms", {"cold_start": 0.5}),
        ("prefer-cpu-priority", "high", {"cpu_priority": "high"}),
        ("prefer-cpu-priority", "default", {}),
        ("unlimited-burstable", "l3cache", {"unlimited_burstable": Level.L3}),
        ("topologyhints", "false", hints(sources=NAMED)),
        ("topologyhints", "true", hints(requested=True)),
        ("topologyhints", "mounts", hints(sources=NAMED | {HintSource.MOUNTS}, requested=True)),
        (
            "allow.topologyhints",
            "type: glob\npaths: [/a*]",
            hints(allow=PathFilter(("/a*",), True), requested=True),
        ),
        ("deny.topologyhints", "type: prefix\npaths: [/a]", hints(deny=PathFilter(("/a",)))),
        ("strict.topologyhints", "true", hints(strict=True, requested=True)),
        ("pick-resources-by-hints", "true", hints(requested=True)),
        ("movable", "false", {"movable": False}),
        ("priority", "-10", {"priority": -10}),
        ("pin-memory", "true", {"pin_memory": True}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_value(form, name, text, fields):
    rules = rules_of({form.format(name): text})
    assert (rules.preferences, rules.warnings) == (Preferences(**fields), ())


def test_the_narrowest_form_wins_and_then_the_first_prefix():
    keys = [f"memory-type.{RM}/container.a", "memory-type.nearfar/pod", f"memory-type.{NP}/pod"]
    keys += ["memory-type.nearfar", f"{RM}/memory-type"]
    for start, winner in enumerate(keys):
        annotations = dict.fromkeys(reversed(keys[start:]), "dram") | {winner: "hbm"}
        assert rules_of(annotations).preferences.memory_kinds == {MemoryKind.HBM}


def test_an_invalid_winner_gives_the_default_and_warns_only_its_container():
    annotations = {f"prefer-shared-cpus.{NP}/container.a": "yes", f"prefer-shared-cpus.{NP}/pod": "true"}
    mine, other = rules_of(annotations, "a"), rules_of(annotations, "b")
    assert (mine.preferences.shared, other.preferences.shared, other.warnings) == (None, True, ())
    assert mine.warnings == (
        f'prefer-shared-cpus.{NP}/container.a, line 1: the value must be true or false, not "yes"',
    )


def test_the_old_form_takes_a_map_by_container():
    annotations = {f"{RM}/prefer-shared-cpus": "a: yes\nb: false", f"{RM}/cold-start": "b:\n  duration: 1h"}
    assert [rules_of(annotations, name).preferences for name in "abc"] == [
        Preferences(shared=True),
        Preferences(shared=False, cold_start=3600),
        Preferences(),
    ]


@pytest.mark.parametrize(
    ("require", "prefer", "expected"),
    [
        pytest.param("/pod", "/pod", (True, True), id="require wins a tie"),
        pytest.param("/pod", "/container.a", (False, False), id="a narrower preference wins"),
        pytest.param("/pod", "", (True, True), id="a narrower requirement wins"),
    ],
)
def test_require_against_prefer(require, prefer, expected):
    annotations = {
        f"require-isolated-cpus.{NP}{require}": "true",
        f"prefer-isolated-cpus.{NP}{prefer}": "false",
    }
    preferences = rules_of(annotations).preferences
    assert (preferences.isolated, preferences.require_isolated) == expected


@pytest.mark.parametrize(
    ("key", "text", "other"),
    [
        ("nearfar/tags", "AVX512: true", {"AVX512": "true"}),
        ("nearfar/tags", "a: {AVX512: true}\n'*': {x: y}", {"x": "y"}),
        ("tags.nearfar/container.a", "{AVX512: true}", {}),
    ],
)
def test_tags(key, text, other):
    assert (rules_of({key: text}, "a").tags, rules_of({key: text}, "b").tags) == ({"AVX512": "true"}, other)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("cpu.preserve", "True", 'did you mean "true"?'),
        ("memory-type", "dram,pmen", 'did you mean "pmem"?'),
        ("cold-start", "60s", 'a mapping such as "duration: 60s"'),
        ("cold-start", "duration: 60", "a time such as 60s"),
        ("cold-start", "duration: 61m", "at most 1h"),
        ("allow.topologyhints", "type: glob\npaths: ['[']", "malformed"),
        ("priority", "1e3", "a whole number"),
        ("tags", "tier=db", 'a mapping such as "tier: db"'),
        ("quiet", "procesess", 'did you mean "processes"?'),
        ("scheduling-class", "rt", "not supported"),
        ("irq-affinity", "claim: ['[']", "malformed"),
        ("toptierlimit", "1Gi", "not supported"),
    ],
)
def test_an_unusable_value_is_left_out_with_a_warning(name, text, cause):
    rules = rules_of({f"{name}.nearfar/pod": text})
    assert (rules.preferences, rules.tags, rules.refusal) == (Preferences(), {}, None)
    assert cause in rules.warnings[0]
