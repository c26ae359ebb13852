"""Kubernetes' label selectors and their requirements."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from agent.documents.node import Node
from agent.rules.conditions import KeyTest, key_in
from agent.rules.expressions import read_values
from agent.rules.labels import label_key, label_value
from agent.rules.wording import describe_test

LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_INTEGER = re.compile("[-+]?[0-9]{1,19}")


def label_meets(value: str | None, operator: str, values: Sequence[str]) -> bool:
    """Test a label as Kubernetes does. `value` is None if the label is missing."""
    match operator:
        case "In":
            return value in values
        case "NotIn":
            return value not in values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if value is not None and len(values) == 1:
            number, bound = _number(value), _number(values[0])
            if number is not None and bound is not None:
                return number > bound if operator == "Gt" else number < bound
    return False


def _number(text: str) -> int | None:
    """Kubernetes compares only decimal integers of 64 bits. Python's int() would also read 1_0."""
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]
    line: int

    @property
    def words(self) -> str:
        return describe_test(self.key, self.operator, self.values)

    @property
    def negated(self) -> bool:
        return self.operator in ("NotIn", "DoesNotExist")

    def holds(self, labels: Mapping[str, str]) -> bool:
        return label_meets(labels.get(self.key), self.operator, self.values)

    def test_of(self, subject_key: str) -> KeyTest:
        return key_in(subject_key, self.values or None, negated=self.negated)


def read_requirement(node: Node, operators: Collection[str]) -> Requirement:
    fields = node.fields(("key", "operator", "values"), ("key", "operator"))
    operator = fields["operator"].choice(operators)
    values = tuple(read_values(fields.get("values")))
    place = fields.get("values", fields["operator"])
    if operator in ("In", "NotIn") and not values:
        raise place.key_error(f"{operator} needs at least one value")
    if operator in ("Exists", "DoesNotExist") and values:
        raise place.key_error(f"{operator} takes no values")
    key = label_key(fields["key"].text(), fields["key"].line)
    return Requirement(key, operator, values, place.line)


def read_label_map(node: Node) -> dict[str, str]:
    return {
        label_key(key, value.key_line): label_value(value.text(), value.line)
        for key, value in node.entries().items()
    }


def read_label_selector(node: Node) -> list[Requirement]:
    fields = node.fields(("matchLabels", "matchExpressions"))
    requirements = []
    if labels := fields.get("matchLabels"):
        requirements += [
            Requirement(key, "In", (value,), labels.line) for key, value in read_label_map(labels).items()
        ]
    if expressions := fields.get("matchExpressions"):
        requirements += [read_requirement(item, LABEL_OPERATORS) for item in expressions.items()]
    for requirement in requirements:
        for value in requirement.values:
            label_value(value, requirement.line)
    return requirements


class Selector(NamedTuple):
    """A selector of pods by their labels. A null one selects none, and an empty one all."""

    requirements: tuple[Requirement, ...] | None

    @classmethod
    def read(cls, node: Node) -> "Selector":
        return cls(None if node.is_null else tuple(read_label_selector(node)))

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self.requirements is not None and all(item.holds(labels) for item in self.requirements)
