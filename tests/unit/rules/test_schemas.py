import itertools
import json
import re

import pytest
import yaml
from jsonschema import Draft202012Validator

from agent.config.load import ConfigError
from agent.rules.compile import compile_pod
from agent.rules.glob import Glob
from schemas.source.generate import FOLDER, schema_files
from tests.support.settings import settings_from_text
from tests.unit.rules.documented import ROOT, documented_annotations, yaml_blocks


def accepts(name, value):
    return Draft202012Validator(json.loads((FOLDER / f"{name}.schema.json").read_text())).is_valid(value)


def annotations_in(value):
    if isinstance(value, dict) and "annotations" in value:
        yield value["annotations"]
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from annotations_in(child)


def schemas_accept(annotations):
    inner = [(key.rpartition("/")[2].removeprefix("anti-"), text) for key, text in annotations.items()]
    return accepts("annotations", annotations) and all(
        accepts(name, yaml.safe_load(text)) for name, text in inner if name in ("affinity", "placement")
    )


def test_the_published_schemas_are_current():
    assert {name: (FOLDER / name).read_text() for name in schema_files()} == schema_files(), (
        "run make schemas"
    )


@pytest.mark.parametrize("name", schema_files())
def test_each_is_a_valid_schema(name):
    Draft202012Validator.check_schema(json.loads(schema_files()[name]))


def test_schemas_and_parsers_accept_the_examples():
    examples = [list(yaml.safe_load_all(path.read_text())) for path in (ROOT / "examples").rglob("*.yaml")]
    for annotations in [*documented_annotations(), *annotations_in(examples)]:
        assert schemas_accept(annotations), annotations
        assert compile_pod(annotations).findings == []
    for block in yaml_blocks("configuration.md"):
        assert accepts("configuration", yaml.safe_load(block)), block


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("nearfar/affinity", "a: b"),
        ("nearfar/affinity", "{a: [b], c: [{match: {operator: AlwaysTrue}}]}"),
        ("nearfar/affinity", "a: [{match: {key: name, operator: Equals}}]"),
        ("nearfar/affinity", "a: [{match: {key: name, operator: Exists, values: [x]}}]"),
        ("nearfar/placement", "nodeSelector: {}"),
        ("nearfar/placement", "a: {nodeName: worker-1}"),
        ("nearfar/placement", "a: {wholecores: true}"),
        ("nearfar/placement", "a: {tolerations: [{key: k, tolerationSeconds: 5}]}"),
        ("nearfar/placement", f"a: {{podAffinity: {{{REQUIRED}: [{{labelSelector: {{}}}}]}}}}"),
        ("nearfar/placement", f"a: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: []}}}}}}"),
        ("nearfar/placement", "a: {tolerations: [{key: k, operator: Gt}]}"),
        ("nearfar/placement", "a: {tolerations: [{key: k, operator: Gt, value: '07'}]}"),
        ("nearfar/placement", "a: {tolerations: [{key: k, value: '-7'}]}"),
        ("nearfar/movable", "maybe"),
        ("memory-type.resource-policy.nri.io/pod", "dram,disk"),
    ],
)
def test_schemas_and_parsers_reject_the_same_annotations(key, text):
    assert not schemas_accept({key: text})
    assert compile_pod({key: text}).findings


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("", True),
        ("reserved:", True),
        ("reserved: {cpus: 0, count: null}", True),
        ("zones: [{cpus: 8, labels: {fast: true}}]", True),
        ("defaultProfile: pack", True),
        ("{defaultProfile: mine, profiles: {mine: {}}}", True),
        ("defaultProfile: pakc", False),
        ("{defaultProfile: pakc, profiles: null}", False),
        ("trustedNamespaces: ['infra-[a-z]*']", True),
        ("trustedNamespaces: ['[a']", False),
        ("tags: [{tags: {}, pod: 'a[]'}]", False),
        ("reserve: {}", False),
        ("reserved: {cpus: 0, count: 1}", False),
        ("reserved: {cpus: all}", False),
        ("zones: [{labels: {a: b}}]", False),
        ("zones: [{zone: numa/0, labels: {numa: b}}]", False),
        ("startWaitSeconds: 2", False),
        ("overrides: [{apply: observe}]", False),
        ("overrides: [{nodeSelector: {}, apply: look}]", False),
    ],
)
def test_the_schema_and_the_loader_agree(text, valid):
    assert accepts("configuration", yaml.safe_load(text)) is valid
    if valid:
        settings_from_text(text)
    else:
        with pytest.raises(ConfigError):
            settings_from_text(text)


def test_the_schema_and_the_loader_agree_on_every_short_glob():
    schema = json.loads((FOLDER / "configuration.schema.json").read_text())
    pattern = re.compile(schema["properties"]["trustedNamespaces"]["items"]["pattern"])
    for length in range(6):
        for text in map("".join, itertools.product("a*[]^-\\", repeat=length)):
            assert bool(pattern.match(text)) != Glob(text).malformed, text
