"""The fields that nodeAffinity, podAffinity and podAntiAffinity have in common."""

from agent.documents.node import Node
from agent.rules.model import Strength

STRENGTHS = {
    "requiredDuringSchedulingIgnoredDuringExecution": Strength.REQUIRED,
    "requiredDuringSchedulingRequiredDuringExecution": Strength.ENFORCED,
    "preferredDuringSchedulingIgnoredDuringExecution": Strength.PREFERRED,
}
WEIGHTS = (1, 100)


def by_strength(node: Node) -> list[tuple[Strength, Node]]:
    return [(STRENGTHS[name], child) for name, child in node.fields(STRENGTHS).items()]


def weighted(node: Node, term_field: str) -> tuple[int, Node]:
    """Return a preferred item's weight and its term."""
    fields = node.fields(("weight", term_field), ("weight", term_field))
    return fields["weight"].integer(*WEIGHTS), fields[term_field]
