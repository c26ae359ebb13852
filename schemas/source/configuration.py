"""The configuration's schema, from its model."""

import msgspec
from msgspec import inspect

from agent.config.checks import SHIPPED_PROFILES
from agent.config.model import SHARE_PATTERN, Settings
from agent.rules.labels import BUILT_IN_KEYS, KUBERNETES_KEYS
from schemas.source.annotations import preferences_schema
from schemas.source.parts import (
    LABEL_KEY,
    LABEL_VALUE,
    LABELS,
    SCALAR,
    ZONE,
    Schema,
    array,
    document,
    record,
    ref,
    whole,
)
from schemas.source.rules import entry_definitions, rule_definitions

_CPU_LIST = {
    "type": ["string", "integer"],
    "pattern": r"^ *\d+( *- *\d+)?( *, *\d+( *- *\d+)?)* *$",
    "minimum": 0,
}
_OWN_LABELS = LABELS | {"propertyNames": LABEL_KEY | {"not": {"enum": [*BUILT_IN_KEYS, *KUBERNETES_KEYS]}}}
_MEMBER = r"(?:\\.|[^\\\]-])"
# Helm's patterns cannot look ahead, so a class's first member is spelled out: a bare ^ there negates.
_CLASS = rf"\[(?:\^{_MEMBER}|\\.|[^\\\]^-])(?:-{_MEMBER})?(?:{_MEMBER}(?:-{_MEMBER})?)*\]"
_GLOB = {"type": SCALAR, "pattern": whole(rf"(?:[^\\\[]|\\.|{_CLASS})*")}
_FIELDS = {
    ("Settings", "minSharedCPUs"): {"type": ["integer", "string"], "minimum": 0, "pattern": SHARE_PATTERN},
    ("Settings", "trustedNamespaces"): array(_GLOB),
    ("Settings", "reservedPoolNamespaces"): array(_GLOB),
    **{("Tagging", key): _GLOB for key in ("namespace", "pod", "container")},
    **{("Selection", key): _GLOB for key in ("namespace", "pod", "container")},
    ("Selection", "labels"): LABELS,
    ("Policy", "name"): LABEL_VALUE | {"minLength": 1},
    ("Policy", "placement"): ref("entry"),
    ("Policy", "preferences"): preferences_schema(),
    **{("Policy", key): array(ref("rule")) for key in ("affinity", "anti-affinity")},
    ("Reserved", "cpus"): _CPU_LIST,
    ("ZoneSettings", "cpus"): _CPU_LIST,
    ("ZoneSettings", "zone"): ZONE,
    ("ZoneSettings", "labels"): _OWN_LABELS,
    ("Taint", "key"): LABEL_KEY,
    ("Taint", "value"): LABEL_VALUE,
    ("Tagging", "tags"): LABELS,
}


def _given(*names: str) -> Schema:
    return {"required": list(names), "properties": {name: {"not": {"type": "null"}} for name in names}}


_CONSTRAINTS: dict[str, Schema] = {
    "Reserved": {"not": {"type": "object", **_given("cpus", "count")}},
    "ZoneSettings": {"oneOf": [_given("cpus"), _given("zone")]},
}


def configuration_schema() -> Schema:
    definitions: Schema = {}
    _schema(inspect.type_info(Settings), definitions)
    settings = definitions.pop("Settings")
    override = settings | {
        "description": "Settings for the nodes that have all the labels of nodeSelector.",
        "properties": {"nodeSelector": LABELS, **settings["properties"]},
        "required": ["nodeSelector"],
    }
    root = settings | {
        "type": ["object", "null"],
        "properties": settings["properties"] | {"overrides": array(ref("Override"), type=["array", "null"])},
        # A schema cannot compare a value with the keys of `profiles`, but it can see that there are none.
        "if": {"properties": {"profiles": {"maxProperties": 0}}},
        "then": {"properties": {"defaultProfile": {"enum": [*SHIPPED_PROFILES, None]}}},
        "$defs": definitions | {"Override": override} | entry_definitions() | rule_definitions(),
    }
    return document("nearfar configuration", root)


def _schema(kind: inspect.Type, definitions: Schema) -> Schema:
    match kind:
        case inspect.StructType():
            definitions[kind.cls.__name__] = _section(kind, definitions)
            return ref(kind.cls.__name__)
        case inspect.UnionType(types=(present, inspect.NoneType())) | inspect.Metadata(type=present):
            return _schema(present, definitions)
        case inspect.DictType():
            return {"type": "object", "additionalProperties": _schema(kind.value_type, definitions)}
        case inspect.VarTupleType():
            least = {"minItems": kind.min_length} if kind.min_length else {}
            return array(_schema(kind.item_type, definitions)) | least
        case inspect.LiteralType():
            return {"enum": list(kind.values)}
        case inspect.EnumType():
            return {"enum": [member.value for member in kind.cls]}
        case inspect.BoolType():
            return {"type": "boolean"}
        case inspect.IntType() | inspect.FloatType():
            bounds = {
                name: bound
                for name, bound in (("minimum", kind.ge), ("maximum", kind.le))
                if bound is not None
            }
            return {"type": "integer" if isinstance(kind, inspect.IntType) else "number", **bounds}
        case inspect.StrType():
            return {"type": SCALAR}
    raise TypeError(f"no schema for {kind}")


def _section(kind: inspect.StructType, definitions: Schema) -> Schema:
    name = kind.cls.__name__
    properties = {}
    for field in kind.fields:
        schema = _FIELDS.get((name, field.encode_name)) or _schema(field.type, definitions)
        has_default = isinstance(field.default, bool | int | float | str | tuple)
        default = {"default": msgspec.json.decode(msgspec.json.encode(field.default))} if has_default else {}
        properties[field.encode_name] = schema | default
    required = [field.encode_name for field in kind.fields if field.required]
    return record(properties, required, **_CONSTRAINTS.get(name, {}))
