import pytest
from msgspec import inspect

from agent.config.model import Settings
from agent.rules import size_limits
from agent.rules.annotation_keys import UNSUPPORTED, is_ours
from agent.rules.compile import compile_pod
from agent.rules.expressions import OPERATOR_NAMES
from agent.rules.labels import BUILT_IN_KEYS, KUBERNETES_KEYS, PLATFORM_KEYS
from agent.rules.placement_annotation import FIELDS
from agent.rules.pod_terms import TERM_FIELDS
from agent.rules.preference_values import SYNTAXES
from agent.rules.strengths import STRENGTHS
from tests.support.settings import settings_from_text
from tests.unit.rules.documented import documented_annotations, page, yaml_blocks


@pytest.mark.parametrize("annotations", documented_annotations())
def test_documented_annotations_compile_cleanly(annotations):
    assert all(map(is_ours, annotations))
    assert compile_pod(annotations).findings == []


@pytest.mark.parametrize(
    "block",
    [*yaml_blocks("configuration.md"), *yaml_blocks("policies.md")],
    ids=lambda block: block.split(":")[0],
)
def test_documented_configurations_load(block):
    assert settings_from_text(block) != Settings()


def setting_names(kind, prefix=""):
    for field in kind.fields:
        if isinstance(field.type, inspect.StructType):
            yield from setting_names(field.type, f"{prefix}{field.encode_name}.")
        elif "strategies" in prefix:
            yield from (prefix.split(".")[2], field.encode_name)
        else:
            yield prefix + field.encode_name


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("annotations.md", [*SYNTAXES, *UNSUPPORTED, *OPERATOR_NAMES]),
        ("placement-rules.md", [*FIELDS, *TERM_FIELDS, *STRENGTHS, *BUILT_IN_KEYS, *KUBERNETES_KEYS]),
        ("placement-rules.md", PLATFORM_KEYS),
        ("configuration.md", list(setting_names(inspect.type_info(Settings)))),
    ],
    ids=["annotations", "placement", "platform", "configuration"],
)
def test_the_page_names_everything(name, words):
    assert [word for word in words if f"`{word}`" not in page(name)] == []


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ("Annotations", size_limits.ANNOTATIONS),
        ("Characters of YAML", size_limits.CHARACTERS),
        ("YAML values", size_limits.YAML.values),
        ("Aliases", size_limits.YAML.aliases),
        ("Levels of nesting", size_limits.YAML.depth),
        ("Rules about containers", size_limits.RULES),
        ("Rules that look outside", size_limits.OUTWARD_RULES),
        ("Conditions in those", size_limits.OUTWARD_TESTS),
        ("Patterns", size_limits.PATTERNS),
        ("Characters in those", size_limits.PATTERN_CHARACTERS),
        ("Requirements on CPUs", size_limits.CPU_REQUIREMENTS),
        ("Characters in all patterns", size_limits.TRIED_PATTERN_CHARACTERS),
        ("Invalid values", size_limits.INVALID_VALUES),
        ("CRI-O's annotations that", size_limits.KEYS),
        ("Characters in one pattern", size_limits.PATTERN_LENGTH),
        ("Characters in one key", size_limits.TEXT_LENGTH),
        ("Items in one", size_limits.VALUES),
        ("Parts of a joint key", size_limits.JOINT_KEY_PARTS),
        ("Tolerations", size_limits.LIST_LENGTH),
    ],
)
def test_the_documented_limits_are_the_real_ones(row, limit):
    (line,) = [line for line in page("annotations.md").splitlines() if line.startswith(f"| {row}")]
    assert line.endswith(f"| {limit:,} |")
