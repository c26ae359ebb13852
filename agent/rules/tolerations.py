"""Tolerations, checked as the API server checks them."""

from agent.documents.node import Node
from agent.rules.labels import label_key, label_value
from agent.rules.model import TaintEffect, Toleration


def read_toleration(node: Node) -> Toleration:
    given = node.fields(("key", "operator", "value", "effect", "tolerationSeconds"))
    fields = {name: child for name, child in given.items() if child.value != ""}
    key = label_key(fields["key"].text(), fields["key"].line) if "key" in fields else ""
    value = label_value(fields["value"].text(), fields["value"].line) if "value" in fields else ""
    exists = "operator" in fields and fields["operator"].choice(("Equal", "Exists")) == "Exists"
    effect = fields["effect"].choice(list(TaintEffect)) if "effect" in fields else None
    seconds = fields.get("tolerationSeconds")
    if not key and not exists:
        raise node.error("a toleration without a key needs operator: Exists")
    if exists and value:
        raise fields["value"].error("a toleration with operator: Exists takes no value")
    if seconds and effect is not TaintEffect.NO_EXECUTE:
        raise seconds.error("tolerationSeconds needs effect: NoExecute")
    return Toleration(key, None if exists else value, effect, max(seconds.integer(), 0) if seconds else None)
