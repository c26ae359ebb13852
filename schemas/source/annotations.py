"""The schema of a pod's metadata.annotations."""

from collections.abc import Iterable

from agent.rules import size_limits
from agent.rules.annotation_keys import OWN_NAMES, PREFIXES
from agent.rules.preference_values import (
    BOOLEANS,
    BURST_LEVELS,
    CPU_PRIORITIES,
    HINT_SOURCES,
    MEMORY_KINDS,
    QUIET_LEVELS,
    SYNTAXES,
)
from schemas.source.parts import LABELS, SCALAR, Schema, array, document, record, whole


def _yaml(content: Schema) -> Schema:
    return {"contentMediaType": "application/yaml", "contentSchema": content}


def _comma_list(words: Iterable[str]) -> str:
    word = "|".join(words)
    return f"(?:{word})(?: *, *(?:{word}))*"


_PATHS = _yaml(record({"type": {"enum": ["prefix", "glob"]}, "paths": array({"type": "string"})}, ["paths"]))
_INTERRUPTS = array({"type": ["string", "integer"]})
_NOT_BOOLEAN: dict[str, Schema] = {
    "cpu.preserve": {"enum": ["true", "false"]},
    "memory.preserve": {"enum": ["true", "false"]},
    "memory-type": {"pattern": whole(_comma_list([*MEMORY_KINDS, *map(str.upper, MEMORY_KINDS)]))},
    "cold-start": _yaml(record({"duration": {"type": "string"}})),
    "prefer-cpu-priority": {"enum": list(CPU_PRIORITIES)},
    "unlimited-burstable": {"enum": list(BURST_LEVELS)},
    "topologyhints": {"pattern": whole("|".join([*BOOLEANS, _comma_list(HINT_SOURCES)]))},
    "allow.topologyhints": _PATHS,
    "deny.topologyhints": _PATHS,
    "priority": {"pattern": whole("[-+]?[0-9]{1,10}")},
    "tags": _yaml(LABELS),
    "quiet": {"enum": list(QUIET_LEVELS)},
    "cpu-class": {},
    "irq-affinity": _yaml(
        record({"claim": _INTERRUPTS, "mask": _INTERRUPTS, "mode": {"enum": ["mask-first", "claim-first"]}})
    ),
}


def _any_of(words: Iterable[str]) -> str:
    return "(?:{})".format("|".join(word.replace(".", r"\.") for word in words))


def preferences_schema() -> Schema:
    """In a policy the values are YAML themselves, not text."""
    fields = {}
    for name in SYNTAXES:
        value = _NOT_BOOLEAN.get(name, {"enum": list(BOOLEANS)})
        if "enum" in value and "true" in value["enum"]:
            value = {"enum": [*value["enum"], True, False]}
        fields[name] = value.get("contentSchema") or (value if "enum" in value else value | {"type": SCALAR})
    return record(fields)


def annotations_schema() -> Schema:
    patterns = {
        whole("nearfar/placement"): _yaml({"$ref": "placement.schema.json"}),
        whole(f"{_any_of(PREFIXES)}/(?:anti-)?affinity"): _yaml({"$ref": "affinity.schema.json"}),
    }
    for name, syntax in SYNTAXES.items():
        prefix = _any_of(PREFIXES[:1] if name in OWN_NAMES else PREFIXES)
        value = _NOT_BOOLEAN.get(name, {"enum": list(BOOLEANS)})
        patterns[whole(rf"{_any_of([name])}\.{prefix}(?:/pod|/container\..+)?")] = value
        by_container = {"description": "A map by container name.", "pattern": ":"}
        plain = (
            {"contentMediaType": "application/yaml"}
            if syntax.is_mapping
            else {"anyOf": [value, by_container]}
        )
        patterns[whole(f"{prefix}/{_any_of([name])}")] = plain
    text = {"type": "string", "maxLength": size_limits.CHARACTERS}
    body = {"type": "object", "patternProperties": {key: text | value for key, value in patterns.items()}}
    return document("nearfar's annotations, as a pod's metadata.annotations", body)
