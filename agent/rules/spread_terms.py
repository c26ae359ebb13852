"""topologySpreadConstraints, with zones of CPUs for topology domains."""

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.affinity import INT32
from agent.rules.conditions import NOBODY
from agent.rules.expressions import read_values
from agent.rules.labels import label_key
from agent.rules.model import SpreadRule, Strength
from agent.rules.reading import Reading, short_list
from agent.rules.selectors import Requirement, read_label_selector
from agent.rules.wording import summary

REQUIRED_FIELDS = ("maxSkew", "topologyKey", "whenUnsatisfiable")
SPREAD_FIELDS = (
    *REQUIRED_FIELDS,
    "labelSelector",
    "matchLabelKeys",
    "minDomains",
    "nodeAffinityPolicy",
    "nodeTaintsPolicy",
)
ACTIONS = {"DoNotSchedule": Strength.REQUIRED, "ScheduleAnyway": Strength.PREFERRED}
INCLUSION_POLICIES = ("Honor", "Ignore")


def read_spread_constraints(node: Node, reading: Reading) -> list[SpreadRule]:
    rules, seen = [], set()
    for item in short_list(node):
        rules.append(_read_constraint(item, reading))
        if (pair := (item.at("topologyKey").text(), rules[-1].strength)) in seen:
            raise item.error("an earlier constraint has the same topologyKey and whenUnsatisfiable")
        seen.add(pair)
    return rules


def _read_constraint(node: Node, reading: Reading) -> SpreadRule:
    fields = node.fields(SPREAD_FIELDS, REQUIRED_FIELDS)
    strength = ACTIONS[fields["whenUnsatisfiable"].choice(ACTIONS)]
    if "minDomains" in fields and strength is Strength.PREFERRED:
        raise fields["minDomains"].key_error("minDomains needs whenUnsatisfiable: DoNotSchedule")
    requirements = _requirements(fields, reading)
    if "labelSelector" not in fields or not (fields["labelSelector"].entries() or "matchLabelKeys" in fields):
        reading.warn(node.line, "a constraint with no labelSelector, or an empty one, counts no pod")
    reading.spend(1, size_limits.OUTWARD_RULES, "rules that look outside the pod", node.line)
    reading.spend(
        len(requirements), size_limits.OUTWARD_TESTS, "conditions that look outside the pod", node.line
    )

    def honours(name: str, default: bool) -> bool:
        return fields[name].choice(INCLUSION_POLICIES) == "Honor" if name in fields else default

    return SpreadRule(
        topology_key=reading.cpu_label(fields["topologyKey"].text(), fields["topologyKey"].line),
        conditions=tuple(x.test_of(f"pod/labels/{x.key}") for x in requirements) or (NOBODY,),
        max_skew=fields["maxSkew"].integer(1, INT32[1]),
        min_domains=fields["minDomains"].integer(1, INT32[1]) if "minDomains" in fields else 1,
        strength=strength,
        honours_affinity=honours("nodeAffinityPolicy", True),
        honours_taints=honours("nodeTaintsPolicy", False),
        annotation=reading.annotation,
        line=node.key_line,
        target=summary([x.words for x in requirements], "no pod"),
    )


def _requirements(fields: dict[str, Node], reading: Reading) -> list[Requirement]:
    requirements = read_label_selector(fields["labelSelector"]) if "labelSelector" in fields else []
    for key in read_values(fields.get("matchLabelKeys")):
        node = fields["matchLabelKeys"]
        if "labelSelector" not in fields:
            raise node.key_error("matchLabelKeys needs a labelSelector, even an empty one")
        reading.label_keys.add(label_key(key, node.line))
        if key in reading.labels:
            requirements.append(Requirement(key, "In", (reading.labels[key],), node.line))
    return requirements
