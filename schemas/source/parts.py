"""Pieces that the schemas share."""

from collections.abc import Iterable
from typing import Any

from agent.rules.labels import KEY_PATTERN, VALUE_PATTERN, ZONE_PATTERN

Schema = dict[str, Any]

SCALAR = ["string", "number", "boolean"]
"""Where text is wanted, an unquoted number or boolean is read as it was typed."""


def document(title: str, body: Schema) -> Schema:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": title, **body}


def whole(pattern: str) -> str:
    return f"^(?:{pattern})$"


def record(properties: Schema, required: Iterable[str] = (), **more: Any) -> Schema:
    """An object with these fields only. An optional one may be null, which is the same as leaving it out."""
    needed = list(required)
    fields = {name: schema if name in needed else nullable(schema) for name, schema in properties.items()}
    shape = {"type": "object", "properties": fields, "additionalProperties": False}
    return shape | ({"required": needed} if needed else {}) | more


def nullable(schema: Schema) -> Schema:
    if "enum" in schema:
        return schema | {"enum": [*schema["enum"], None]}
    if "type" in schema:
        types = [schema["type"]] if isinstance(schema["type"], str) else schema["type"]
        return schema | {"type": list(dict.fromkeys([*types, "null"]))}
    return {"anyOf": [schema, {"type": "null"}]}


def array(items: Schema, **more: Any) -> Schema:
    return {"type": "array", "items": items, **more}


def ref(name: str) -> Schema:
    return {"$ref": f"#/$defs/{name}"}


LABEL_KEY = {"type": SCALAR, "pattern": whole(KEY_PATTERN)}
LABEL_VALUE = {"type": SCALAR, "pattern": whole(VALUE_PATTERN)}
LABELS = {"type": "object", "propertyNames": LABEL_KEY, "additionalProperties": LABEL_VALUE}
ZONE = {"type": "string", "pattern": whole(ZONE_PATTERN)}
