"""Builds the configuration's types from a document.

msgspec would do it too, but it knows no lines, suggests nothing and takes `cpus: 8` for a number.
"""

import re
from functools import cache
from typing import Any

from msgspec import inspect

from agent.config.model import SHARE_PATTERN, Settings
from agent.documents.node import Node, to_texts


@cache
def _settings_type() -> inspect.Type:
    return inspect.type_info(Settings)


def to_settings(node: Node) -> Settings:
    settings: Settings = _convert(node, _settings_type())
    return settings


def _convert(node: Node, kind: inspect.Type) -> Any:
    match kind:
        case inspect.StructType():
            return _struct(node, kind)
        case inspect.UnionType(types=(present, inspect.NoneType())) | inspect.Metadata(type=present):
            return _convert(node, present)
        case inspect.UnionType(types=(inspect.IntType(), inspect.StrType())):
            return _count_or_share(node)
        case inspect.DictType():
            return {key: _convert(child, kind.value_type) for key, child in node.entries().items()}
        case inspect.VarTupleType(min_length=1) if not node.items():
            raise node.error(f"{node.label} must not be empty")
        case inspect.VarTupleType():
            return tuple(_convert(item, kind.item_type) for item in node.items())
        case inspect.AnyType():
            return to_texts(node)
    return _scalar(node, kind)


def _scalar(node: Node, kind: inspect.Type) -> Any:
    match kind:
        case inspect.LiteralType():
            return node.choice([str(value) for value in kind.values])
        case inspect.EnumType():
            return kind.cls(node.choice([member.value for member in kind.cls]))
        case inspect.BoolType():
            return node.boolean()
        case inspect.IntType():
            return _bounded(node, node.integer(), kind)
        case inspect.FloatType():
            return float(_bounded(node, node.number(), kind))
        case inspect.StrType() if node.key == "cpus" and isinstance(node.value, list):
            raise node.must_be("a CPU list such as 0-3,8")
        case inspect.StrType(min_length=1) if not node.text():
            raise node.error(f"{node.label} must not be empty")
        case inspect.StrType():
            return node.text()
    raise TypeError(f"the configuration has no reader for {kind}")


def _struct(node: Node, kind: inspect.StructType) -> Any:
    fields = {field.encode_name: field for field in kind.fields}
    given = node.fields(fields, [name for name, field in fields.items() if field.required])
    return kind.cls(
        **{fields[name].name: _convert(child, fields[name].type) for name, child in given.items()}
    )


def _count_or_share(node: Node) -> int | str:
    text = node.value if isinstance(node.value, str) else ""
    if re.fullmatch(SHARE_PATTERN, text):
        return text
    if not re.fullmatch("[0-9]{1,9}", text):
        raise node.must_be("a whole number such as 4, or a share from 0% to 100%")
    return node.integer()


def _bounded(node: Node, number: float, kind: inspect.IntType | inspect.FloatType) -> float:
    if (kind.ge is not None and number < kind.ge) or (kind.le is not None and number > kind.le):
        raise node.must_be(f"at least {kind.ge:g}" if kind.le is None else f"from {kind.ge:g} to {kind.le:g}")
    return number
