"""Tolerations, checked as the API server checks them."""

from agent.documents.node import Node
from agent.rules.labels import label_key, label_value
from agent.rules.model import CpuOperator, TaintEffect, Toleration, is_plain_integer

COMPARISONS = (CpuOperator.GT, CpuOperator.LT)
OPERATORS = ("Equal", "Exists", *map(str, COMPARISONS))


def read_toleration(node: Node) -> Toleration:
    given = node.fields(("key", "operator", "value", "effect", "tolerationSeconds"))
    fields = {name: child for name, child in given.items() if child.value != ""}
    key = label_key(fields["key"].text(), fields["key"].line) if "key" in fields else ""
    operator = fields["operator"].choice(OPERATORS) if "operator" in fields else "Equal"
    exists, comparison = operator == "Exists", CpuOperator(operator) if operator in COMPARISONS else None
    if comparison:
        value = node.at("value").text()
        if not is_plain_integer(value):
            raise node.at("value").must_be(f"an integer without a leading zero for operator: {operator}")
    else:
        value = label_value(fields["value"].text(), fields["value"].line) if "value" in fields else ""
    effect = fields["effect"].choice(list(TaintEffect)) if "effect" in fields else None
    seconds = fields.get("tolerationSeconds")
    if not key and not exists:
        raise node.error("a toleration without a key needs operator: Exists")
    if exists and value:
        raise fields["value"].error("a toleration with operator: Exists takes no value")
    if seconds and effect is not TaintEffect.NO_EXECUTE:
        raise seconds.error("tolerationSeconds needs effect: NoExecute")
    lasts = max(seconds.integer(), 0) if seconds else None
    return Toleration(key, None if exists else value, effect, lasts, comparison)
