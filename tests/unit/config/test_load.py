import pytest

from agent.config.load import ConfigError, load_settings
from agent.config.model import Reserved, Settings, Taint, ZoneSettings
from tests.support.settings import settings_from_text

OVERRIDES = """\
reserved: {cpus: "0,8", strict: true}
trustedNamespaces: [a, b]
sharedLevel: l3
overrides:
  - nodeSelector: {pool: db}
    reserved: {count: 2}
    trustedNamespaces: [c]
    profiles: {tight: {}}
  - nodeSelector: {pool: db, big: true}
    defaultProfile: tight
    sharedLevel: null
    reserved: {count: 4}
"""


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}", "---\n", "reserved:\nzones:\n"])
def test_nothing_gives_the_defaults(text):
    assert settings_from_text(text) == load_settings(None) == Settings()


@pytest.mark.parametrize(("text", "floor"), [("4", 4), ("25%", "25%"), ('"0%"', "0%")])
def test_the_floor_is_a_count_or_a_share(text, floor):
    assert settings_from_text(f"minSharedCPUs: {text}").min_shared_cpus == floor


def test_unquoted_scalars_are_text_as_typed():
    settings = settings_from_text(
        "reserved: {cpus: 0}\n"
        "zones:\n- cpus: 010\n  labels: {fast: yes, v: 1.10}\n"
        "  taints: [{key: k, value: 1, effect: NoExecute}]"
    )
    assert settings.reserved == Reserved(cpus="0")
    assert settings.zones == (
        ZoneSettings(
            cpus="010",
            labels={"fast": "yes", "v": "1.10"},
            taints=(Taint(key="k", value="1", effect="NoExecute"),),
        ),
    )


def test_overrides_merge_in_order():
    plain, db, big = (
        settings_from_text(OVERRIDES, labels)
        for labels in ({"big": "true"}, {"pool": "db"}, {"pool": "db", "big": "true"})
    )
    assert (plain.reserved, plain.trusted_namespaces) == (Reserved(cpus="0,8", strict=True), ("a", "b"))
    assert (db.reserved, db.trusted_namespaces, db.shared_level) == (
        Reserved(count=2, strict=True),
        ("c",),
        "l3",
    )
    assert (big.reserved.count, big.default_profile, big.shared_level) == (4, "tight", "machine")


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("measure: {intervalSeconds: 0.001}", 1, "0, which is off, or at least 0.01"),
        (
            "measure: {intervalSeconds: 0}\nrebalancer: {strategies: {utilization: {by: use}}}",
            1,
            "needs measure",
        ),
        ("apply: cgroup\nsharedlevel: numa", 2, 'unknown field "sharedlevel"; did you mean "sharedLevel"?'),
        ("minSharedCPUs: 101%", 1, "a whole number such as 4, or a share from 0% to 100%"),
        ("minSharedCPUs: -1", 1, "a whole number such as 4"),
        ("minSharedCPUs: 0.25", 1, "a whole number such as 4"),
        ("minSharedCPUs: [4]", 1, "a whole number such as 4"),
        ("overides: []", 1, 'did you mean "overrides"?'),
        ("apply: observer", 1, 'did you mean "observe"?'),
        ("apply: cgroup\napply: observe", 2, "given twice"),
        ("- a", 1, "the configuration must be a mapping, not a list"),
        ("kind: ConfigMap", 1, "a Kubernetes object"),
        ("apply: cgroup\n---\napply: observe", 3, "second YAML document"),
        ("reserved:\n\tcount: 1", 2, "not tabs"),
        ("reserved:\n\u00a0 count: 1", 2, "indented with U+00A0"),
        ("reserved:\n  cpus: 0\n  count: 1", 3, "cpus or count, not both"),
        ("reserved: {cpus: 3-1}", 1, "runs backwards"),
        ('reserved: {cpus: ""}', 1, "a CPU list such as 0-3,8"),
        ("reserved: {cpus: [0, 8]}", 1, "a CPU list such as 0-3,8, not a list"),
        ("reserved: {cpus: 0,8}", 1, "a comma between braces needs quotes"),
        ("reserved: {count: 0}", 1, "count must be at least 1"),
        ("reserved: {strict: 1}", 1, "strict must be true or false"),
        ("memory: {defaultTypes: []}", 1, "defaultTypes must not be empty"),
        ("startWaitSeconds: 2", 1, "from 0 to 1.5"),
        ("startWaitSeconds: 250ms", 1, "must be a number"),
        ("trustedNamespaces: kube-system", 1, "must be a list"),
        ("trustedNamespaces: ['[a']", 1, "malformed"),
        ("zones:\n- labels: {a: b}", 2, "either cpus or zone"),
        ("zones:\n- {cpus: 1, zone: l3/0}", 2, "not both"),
        ("zones:\n- zone: sockets/1", 2, 'did you mean "socket/1"?'),
        ("zones:\n- cpus: 1\n  labels:\n    core-type: x", 4, "a built-in label"),
        ("zones:\n- cpus: 1\n  labels: {kubernetes.io/hostname: x}", 3, "a built-in label"),
        ("zones:\n- cpus: 1\n  taints:\n  - key: k", 4, 'lacks the field "effect"'),
        ("zones:\n- cpus: 1\n  taints: [{key: k=v, effect: NoSchedule}]", 3, "not a valid key"),
        ("defaultProfile: pakc", 1, 'did you mean "pack"?'),
        ("profiles: {p: {scorers: {affinity: 1001}}}", 1, "affinity must be from 0 to 1000"),
        (
            "rebalancer:\n strategies:\n  utilization:\n   high: {cpu: 30}",
            4,
            "30, must be below the high one",
        ),
        ("overrides:\n- apply: observe", 2, 'lacks the field "nodeSelector"'),
        ("overrides:\n- nodeSelector: {not: here}\n  defaultProfile: x", 3, 'no profile "x"'),
        ("overrides:\n- nodeSelector: {}\n  overrides: []", 3, "cannot hold overrides"),
    ],
)
def test_an_error_names_the_file_the_line_and_the_cause(tmp_path, text, line, cause):
    path = tmp_path / "config.yaml"
    path.write_text(text, encoding="utf-8")
    with pytest.raises(ConfigError) as caught:
        load_settings(path)
    assert str(caught.value).startswith(f"{path}, line {line}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_file_from_windows_gives_the_same_settings(tmp_path, encoding):
    path = tmp_path / "config.yaml"
    path.write_bytes(OVERRIDES.replace("\n", "\r\n").encode(encoding))
    assert load_settings(path) == settings_from_text(OVERRIDES)


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"gone\.yaml: No such file"):
        load_settings(tmp_path / "gone.yaml")
