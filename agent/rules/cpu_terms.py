"""nodeName, nodeSelector and nodeAffinity, with CPUs for nodes."""

import re

from agent.documents.node import DocumentError, Node
from agent.rules import size_limits
from agent.rules.labels import label_value, zone_name
from agent.rules.model import ZONE_NAME, CpuOperator, CpuRequirement, CpuRule, Strength
from agent.rules.reading import Reading
from agent.rules.selectors import read_requirement
from agent.rules.strengths import by_strength, weighted
from agent.rules.wording import describe_test, summary
from agent.text import quoted

NAME_FIELD = "metadata.name"
_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
_OPERATORS = tuple(operator.value for operator in CpuOperator)

_Term = tuple[CpuRequirement, ...]


def read_node_name(node: Node, reading: Reading) -> CpuRule:
    requirement = CpuRequirement(ZONE_NAME, CpuOperator.IN, (zone_name(node.text(), node.line),))
    return _rule([(requirement,)], Strength.REQUIRED, 0, node, reading)


def read_node_selector(node: Node, reading: Reading) -> dict[str, CpuRule]:
    """Return a rule for each key, so that a container's entry can replace those of "*" key by key."""
    rules = {}
    for key, value in node.entries().items():
        requirement = CpuRequirement(
            reading.cpu_label(key, value.key_line), CpuOperator.IN, (label_value(value.text(), value.line),)
        )
        rules[key] = _rule([(requirement,)], Strength.REQUIRED, 0, value, reading)
    return rules


def read_node_affinity(node: Node, reading: Reading) -> list[CpuRule]:
    rules = []
    for strength, child in by_strength(node):
        if strength is not Strength.PREFERRED:
            rules.append(_rule(_required_terms(child, reading), strength, 0, child, reading))
            continue
        for item in child.items():
            weight, preference = weighted(item, "preference")
            # The scheduler skips an empty preference.
            if term := _read_term(preference, reading):
                rules.append(_rule([term], strength, weight, item, reading))
    return rules


def _required_terms(node: Node, reading: Reading) -> list[_Term]:
    terms = node.fields(("nodeSelectorTerms",), ("nodeSelectorTerms",))["nodeSelectorTerms"]
    if not terms.items():
        raise terms.error("nodeSelectorTerms needs at least one term")
    return [_read_term(item, reading) for item in terms.items()]


def _read_term(node: Node, reading: Reading) -> _Term:
    return tuple(
        _name_requirement(item) if name == "matchFields" else _label_requirement(item, reading)
        for name, child in node.fields(("matchExpressions", "matchFields")).items()
        for item in child.items()
    )


def _label_requirement(node: Node, reading: Reading) -> CpuRequirement:
    key, operator, values, line = read_requirement(node, _OPERATORS)
    if operator in ("Gt", "Lt"):
        if len(values) != 1 or not _INTEGER.fullmatch(values[0]):
            raise DocumentError(line, f"{operator} takes exactly one value, an integer")
    else:
        for value in values:
            label_value(value, line)
    return CpuRequirement(reading.cpu_label(key, line), CpuOperator(operator), values)


def _name_requirement(node: Node) -> CpuRequirement:
    key, operator, values, line = read_requirement(node, ("In", "NotIn"))
    if key != NAME_FIELD:
        raise node.error(f"matchFields takes only the key {NAME_FIELD}, not {quoted(key)}")
    return CpuRequirement(ZONE_NAME, CpuOperator(operator), tuple(zone_name(value, line) for value in values))


def _rule(terms: list[_Term], strength: Strength, weight: int, node: Node, reading: Reading) -> CpuRule:
    requirements = sum(len(term) or 1 for term in terms)
    reading.spend(requirements, size_limits.CPU_REQUIREMENTS, "requirements on CPUs", node.line)
    if not any(terms):
        reading.warn(node.line, "an empty term matches no CPU")
    words = [summary([_words(requirement) for requirement in term], "an empty term") for term in terms]
    target = summary(words, joiner=" or ")
    return CpuRule(tuple(terms), strength, weight, reading.annotation, target, node.key_line)


def _words(requirement: CpuRequirement) -> str:
    key = "zone" if requirement.key == ZONE_NAME else requirement.key
    return describe_test(key, requirement.operator, requirement.values)
