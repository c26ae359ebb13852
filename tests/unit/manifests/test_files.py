import gc
import io
import json

import pytest
import yaml

from agent.manifests.objects import ManifestError
from agent.manifests.read import read_manifests

CLEAN = """\
apiVersion: v1
kind: Pod
metadata:
  name: shop
  annotations:
    note: "\U0001f680"
    nearfar/affinity: |
      db: [cache]
spec:
  containers:
    - name: db
      resources:
        limits: {cpu: 1.5, memory: 1000000}
    - name: cache
"""
OBJECT = yaml.safe_load(CLEAN)
BARE = {key: value for key, value in OBJECT.items() if key not in ("apiVersion", "kind")}
SERVICE = {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "s"}}
MOTD = 'kind: ConfigMap\ndata:\n  a: |\n    \u3000one\n    \u00a0two\n  b: "one\n    \u2003two"\n'


def summary(*paths):
    manifests = read_manifests([str(path) for path in paths])
    assert manifests.warnings == []
    return [
        (found.path, found.id, found.resources, planned.pod.rules.for_container(found.name))
        for planned in manifests.pods
        for found in planned.containers
    ]


@pytest.fixture
def clean(tmp_path):
    path = tmp_path / "clean.txt"
    path.write_text(CLEAN, encoding="utf-8")
    return summary(path)


VARIANTS = {
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "UTF-32 without a mark": CLEAN.encode("utf-32-le"),
    "joined files with marks": f"\ufeff{yaml.dump(SERVICE)}---\n\ufeff{CLEAN}".encode(),
    "helm template": f"---\n# Source: a.yaml\n---\n{yaml.dump(SERVICE)}---\n{CLEAN}...\n---\n".encode(),
    "List": yaml.dump({"apiVersion": "v1", "kind": "List", "items": [SERVICE, OBJECT]}).encode(),
    "PodList": json.dumps({"apiVersion": "v1", "kind": "PodList", "items": [BARE]}).encode(),
    "JSON with tabs": json.dumps(OBJECT, indent="\t").encode(),
    "JSON array": json.dumps([SERVICE, OBJECT], separators=(",", ":")).encode(),
    "JSON values in a row": f"{json.dumps(SERVICE)}\n{json.dumps(OBJECT)}\n".encode(),
    "JSON with characters that YAML forbids": json.dumps(
        OBJECT | {"status": {"message": "\x7f\x80\uffff", "a\x85\u2028": ""}}, ensure_ascii=False
    ).encode(),
    "wide spaces in text": f"{CLEAN}---\n{MOTD}---\n{MOTD}".encode(),
    "other spellings": CLEAN.replace("1.5", '"1500m"').replace("1000000", "1e6").encode(),
    "YAML numbers": CLEAN.replace("1000000", "1_000_000").encode(),
    "merge keys": CLEAN.replace("{cpu: 1.5,", "{<<: [{cpu: 1.5}, {cpu: 9, memory: 9}],").encode(),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_gives_the_same_result(tmp_path, clean, name):
    (tmp_path / "variant").write_bytes(VARIANTS[name])
    assert summary(tmp_path / "variant") == clean
    assert clean[0][2].cpu_request == 1500


def test_standard_input(monkeypatch, clean):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(VARIANTS["UTF-16"])))
    assert summary("-") == clean


def test_a_folder_is_read_in_order_without_hidden_files(tmp_path):
    for name in ("b.YML", "a/z.json", ".git/c.yaml", "d.md"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(OBJECT | {"metadata": {"name": path.stem}}))
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "values.yaml").write_text("replicas: 2")
    manifests = read_manifests([str(tmp_path)])
    assert [planned.pod.name for planned in manifests.pods] == ["z", "b"]
    assert manifests.warnings == [f"{tmp_path}/values.yaml, line 1: this is not a Kubernetes object"]


def test_the_last_of_a_repeated_key_wins_with_a_warning(tmp_path):
    (tmp_path / "p").write_text(CLEAN.replace("  name: shop\n", "  name: a\n  name: b\n"), encoding="utf-8")
    manifests = read_manifests([str(tmp_path / "p")])
    assert manifests.pods[0].pod.name == "b"
    assert 'line 5: "name" is given twice, first on line 4; the last wins' in manifests.warnings[0]


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("kind: Pod", "kind: pod", 2, 'did you mean "Pod"?'),
        ("kind: Pod", "kind: priorityclass", 2, 'did you mean "PriorityClass"?'),
        ("kind: Pod", "kind: List.", 2, "one word"),
        ("kind: Pod\n", "", 1, 'lacks the field "kind"'),
        ("apiVersion: v1", "apiVersion:\u00a0v1", 1, "a no-break space"),
        ("spec:\n", "\u00a0spec:\n", 9, "indented with U+00A0"),
        ("      db: [cache]", "\u3000db: [cache]", 8, "indented with U+3000"),
        ("apiVersion", "```yaml\napiVersion", 1, "Markdown fence"),
        ("  name: shop\n", "", 3, "needs metadata.name"),
        ("name: shop", "name: \u201cshop\u201d", 4, "lower-case letters"),
        ("name: shop", "name: {{ .Release.Name }}", 4, "render it first"),
        ("  annotations:", "  annotation:", 5, 'did you mean "annotations"?'),
        ("  annotations:", "annotations:", 5, "belongs under metadata"),
        ("affinity: |", "affinity:", 7, 'write "nearfar/affinity: |"'),
        ("      resources:", "      resource:", 12, 'did you mean "resources"?'),
        ("        limits:", "      limits:", 13, "belongs under a container's resources"),
        ("limits", "limit", 13, 'did you mean "limits"?'),
        ("cpu:", "CPU:", 13, 'did you mean "cpu"?'),
        ("1000000", "1GB", 13, 'memory: "1GB" is not a quantity; did you mean "1G"?'),
        ("1.5", "1,5", 13, "a comma between braces needs quotes"),
        ("000}", "000}\n        requests: {cpu: 2}", 14, "the cpu request, 2, is above its limit, 1.5"),
        ("name: cache", "name: db", 14, 'two containers are named "db"'),
        ("    - name: cache", "\t- name: cache", 14, "not tabs"),
        ("\U0001f680", "\udce9", 6, "the byte 0xe9 is not UTF-8"),
    ],
    ids=ascii,
)
def test_an_error_names_the_file_the_line_and_the_cause(tmp_path, old, new, line, cause):
    path = tmp_path / "pod.yaml"
    path.write_bytes(CLEAN.replace(old, new).encode("utf-8", "surrogateescape"))
    with pytest.raises(ManifestError) as caught:
        read_manifests([str(path)])
    assert str(caught.value).startswith(f"{path}, line {line}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    ("encoding", "bad", "cause"),
    [
        ("utf-8", b"\xe9!", "the byte 0xe9 is not UTF-8;"),
        ("utf-16-le", b"\x01\xdc", "the byte 0x01 is not UTF-16-LE;"),
        ("utf-16-be", b"\xdc\x01", "the byte 0xdc is not UTF-16-BE;"),
    ],
)
def test_a_bad_byte_is_found_after_a_byte_order_mark(tmp_path, encoding, bad, cause):
    path = tmp_path / "pod.yaml"
    path.write_bytes("\ufeffkind: Pod\n\n".encode(encoding) + bad)
    with pytest.raises(ManifestError, match=f"line 3: {cause}"):
        read_manifests([str(path)])


def test_missing_and_empty_input(tmp_path):
    with pytest.raises(ManifestError, match="gone: No such file"):
        read_manifests([str(tmp_path / "gone")])
    with pytest.raises(ManifestError, match="no Kubernetes objects found"):
        read_manifests([str(tmp_path)])


def test_the_garbage_collector_runs_again_after_a_bad_file(tmp_path):
    with pytest.raises(ManifestError):
        read_manifests([str(tmp_path / "gone")])
    assert gc.isenabled()
