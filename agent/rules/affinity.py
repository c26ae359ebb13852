"""The affinity and anti-affinity annotations, in shorthand and in full."""

from collections import defaultdict

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.conditions import key_in
from agent.rules.expressions import read_expression, read_values
from agent.rules.model import PeerRule, Reach
from agent.rules.reading import Reading
from agent.rules.wording import summary

LARGEST_WEIGHT = 1000
INT32 = (-(2**31), 2**31 - 1)
_EVERY_MATE = "any container of its pod"


def read_affinity(text: str, reading: Reading, *, attracts: bool) -> dict[str, list[PeerRule]]:
    """Return each container's rules."""
    document = reading.document(text)
    if not (document.is_null or isinstance(document.value, dict)):
        raise document.must_be("a mapping from container names to lists")
    entries = document.entries()
    for name, node in entries.items():
        reading.mention(name, node.key_line)
    if _is_shorthand(entries):
        return _read_shorthand(entries, reading, attracts)
    rules = {}
    for name, node in entries.items():
        if name == "*":
            reading.warn(node.key_line, '"*" is no container\'s name, and only nearfar/placement takes it')
            continue
        reading.owner = name
        rules[name] = [read_rule(item, reading, attracts) for item in node.items()]
        reading.owner = None
    return rules


def _is_shorthand(entries: dict[str, Node]) -> bool:
    items = [item for node in entries.values() for item in node.items()]
    shorthand = isinstance(next((item.value for item in items if not item.is_null), ""), str)
    for item in items:
        if item.is_null and not (shorthand and item.value):
            raise item.error(f"{item.label} is empty")
        if isinstance(item.value, list):
            raise item.must_be("a container's name or a rule")
        if isinstance(item.value, str) != shorthand:
            raise item.error("container names and full rules cannot be mixed in one annotation")
    return shorthand and bool(items)


def _read_shorthand(entries: dict[str, Node], reading: Reading, attracts: bool) -> dict[str, list[PeerRule]]:
    partners: defaultdict[str, dict[str, Node]] = defaultdict(dict)
    for owner, node in entries.items():
        for target, item in zip(read_values(node), node.items(), strict=True):
            reading.mention(target, item.line)
            if target != owner:
                partners[owner][target] = item
                partners[target].setdefault(owner, item)
    partners.pop("*", None)
    return {
        owner: [
            _mate_rule(target, item, reading, attracts)
            for target, item in targets.items()
            # "*" includes the containers that are named, and each pair counts once.
            if target == "*" or "*" not in targets
        ]
        for owner, targets in partners.items()
    }


def _mate_rule(target: str, item: Node, reading: Reading, attracts: bool) -> PeerRule:
    conditions = () if target == "*" else (key_in("name", [target]),)
    words = _EVERY_MATE if target == "*" else summary([f"name={target}"])
    rule = PeerRule(Reach.POD, conditions, attracts, 1, reading.annotation, words, line=item.key_line)
    return reading.admit(rule, item.line)


def read_rule(node: Node, reading: Reading, attracts: bool) -> PeerRule:
    fields = node.fields(("scope", "match", "weight"), ("match",), any_case=True)
    scope = read_expression(fields["scope"], reading) if "scope" in fields else None
    match = read_expression(fields["match"], reading)
    weight = (fields["weight"].integer(*INT32) if "weight" in fields else 0) or 1
    reach = Reach.NODE if "scope" in fields else Reach.POD
    if reach is Reach.POD and match and match.test.anchor and match.test.anchor[0] == "name":
        for name in sorted(match.test.anchor[1])[: size_limits.LIST_LENGTH]:
            reading.mention(name, fields["match"].line)
    expressions = [expression for expression in (scope, match) if expression]
    rule = PeerRule(
        reach=reach,
        conditions=tuple(dict.fromkeys(expression.test for expression in expressions)),
        attracts=attracts == (weight > 0),
        weight=min(abs(weight), LARGEST_WEIGHT),
        annotation=reading.annotation,
        line=node.key_line,
        target=summary(
            [expression.words for expression in expressions],
            _EVERY_MATE if reach is Reach.POD else "any container",
        ),
    )
    return reading.admit(rule, node.line)
