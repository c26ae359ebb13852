"""The affinity language's expressions: a key, an operator and values."""

from enum import Enum, auto
from typing import NamedTuple

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.conditions import MISSING, Key, KeyTest
from agent.rules.glob import has_wildcard
from agent.rules.reading import Reading
from agent.rules.subject_keys import resolve_key, split_key, unknown_key
from agent.rules.wording import describe_test
from agent.text import quoted

ALWAYS_TRUE = "AlwaysTrue"


class _Values(Enum):
    LITERAL = auto()
    STAR_IS_ANY = auto()
    GLOBS = auto()


class Operator(NamedTuple):
    arity: int | None
    """None for any number of values."""
    reads: _Values
    negated: bool


OPERATORS = {
    "Equals": Operator(1, _Values.STAR_IS_ANY, negated=False),
    "NotEqual": Operator(1, _Values.LITERAL, negated=True),
    "In": Operator(None, _Values.STAR_IS_ANY, negated=False),
    "NotIn": Operator(None, _Values.STAR_IS_ANY, negated=True),
    "Exists": Operator(0, _Values.LITERAL, negated=False),
    "NotExist": Operator(0, _Values.LITERAL, negated=True),
    "NotExists": Operator(0, _Values.LITERAL, negated=True),
    "Matches": Operator(1, _Values.GLOBS, negated=False),
    "MatchesNot": Operator(1, _Values.GLOBS, negated=True),
    "MatchesAny": Operator(None, _Values.GLOBS, negated=False),
    "MatchesNone": Operator(None, _Values.GLOBS, negated=True),
}
OPERATOR_NAMES = (*OPERATORS, ALWAYS_TRUE)


class Expression(NamedTuple):
    test: KeyTest
    words: str


def read_expression(node: Node, reading: Reading) -> Expression | None:
    """Return None for an expression that is always true."""
    fields = node.fields(("key", "operator", "values"), ("operator",), any_case=True)
    name = fields["operator"].choice(OPERATOR_NAMES)
    values = read_values(fields.get("values"))
    if name == ALWAYS_TRUE:
        return None
    operator = OPERATORS[name]
    if operator.arity not in (None, len(values)):
        wanted = "exactly one value" if operator.arity else "no values"
        raise fields.get("values", fields["operator"]).key_error(f"{name} takes {wanted}, not {len(values)}")
    key_node = fields.get("key") or Node("", node.line)
    key = _read_key(key_node, reading)
    if operator.reads is _Values.GLOBS:
        test = _glob_test(key, fields.get("values", node), values, operator.negated, reading)
    else:
        any_value = operator.arity == 0 or (operator.reads is _Values.STAR_IS_ANY and "*" in values)
        test = KeyTest(key, None if any_value else values, negated=operator.negated)
    return Expression(test, describe_test(key_node.text(), name, values))


def read_values(node: Node | None) -> list[str]:
    if node is None:
        return []
    items = node.items()
    if len(items) > size_limits.VALUES:
        raise node.error(f"{node.label} has {len(items)} items; the limit is {size_limits.VALUES}")
    return [item.text(size_limits.TEXT_LENGTH) for item in items]


def _read_key(node: Node, reading: Reading) -> Key:
    parts, separator = split_key(node.text(size_limits.TEXT_LENGTH))
    if len(parts) > size_limits.JOINT_KEY_PARTS:
        raise node.error(f"the joint key has {len(parts)} parts; the limit is {size_limits.JOINT_KEY_PARTS}")
    key = resolve_key(parts, separator)
    if MISSING in key.parts and len(reading.findings) < size_limits.WARNINGS:
        reading.warn(node.line, unknown_key(parts[key.parts.index(MISSING)]))
    return key


def _glob_test(key: Key, node: Node, values: list[str], negated: bool, reading: Reading) -> KeyTest:
    patterns = [value for value in values if has_wildcard(value)]
    for pattern in patterns:
        if reading.admit_pattern(pattern, node.line, len(key.parts)).malformed:
            reading.warn(node.line, f"the pattern {quoted(pattern)} is malformed, so it matches nothing")
    return KeyTest(key, [value for value in values if not has_wildcard(value)], patterns, negated=negated)
