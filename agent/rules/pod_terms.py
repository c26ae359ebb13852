"""podAffinity and podAntiAffinity, with zones of CPUs for topology domains."""

from typing import NamedTuple

from agent.documents.node import Node
from agent.rules.conditions import NOBODY, KeyTest, key_in
from agent.rules.expressions import read_values
from agent.rules.labels import label_key
from agent.rules.model import EVERY_LEVEL, PeerRule, Reach, Strength
from agent.rules.reading import Reading
from agent.rules.selectors import Requirement, read_label_selector
from agent.rules.strengths import by_strength, weighted
from agent.rules.wording import describe_test, summary
from agent.text import quoted

NAMESPACE_LABEL = "kubernetes.io/metadata.name"
TERM_FIELDS = (
    "labelSelector",
    "topologyKey",
    "containers",
    "namespaces",
    "namespaceSelector",
    "matchLabelKeys",
    "mismatchLabelKeys",
)


class _Whom(NamedTuple):
    reach: Reach
    tests: list[KeyTest]
    words: list[str]


class PodTermReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading

    def read(self, node: Node, *, attracts: bool) -> list[PeerRule]:
        rules = []
        for strength, child in by_strength(node):
            for item in child.items():
                preferred = strength is Strength.PREFERRED
                weight, term = weighted(item, "podAffinityTerm") if preferred else (0, item)
                fields = term.fields(TERM_FIELDS)
                topology_key = _topology_key(term, self._reading, may_be_empty=preferred and not attracts)
                containers = read_values(fields.get("containers"))
                whom = self._whom(term, fields, containers, preferred)
                if whom is None:
                    continue
                rule = PeerRule(
                    reach=whom.reach,
                    conditions=tuple(dict.fromkeys(whom.tests)),
                    attracts=attracts,
                    weight=weight,
                    annotation=self._reading.annotation,
                    line=item.key_line,
                    target=summary(whom.words, "any container of its pod"),
                    strength=strength,
                    topology_key=topology_key,
                    skips_own_pod=not (attracts or containers),
                )
                rules.append(self._reading.admit(rule, item.line))
        return rules

    def _whom(
        self, term: Node, fields: dict[str, Node], containers: list[str], preferred: bool
    ) -> _Whom | None:
        """Return None for a preferred term that a node cannot judge."""
        label_keys = self._label_key_requirements(fields)
        namespaces = self._namespaces(fields, preferred)
        if namespaces is None:
            return None
        if "labelSelector" in fields:
            requirements = read_label_selector(fields["labelSelector"]) + label_keys
            tests = [requirement.test_of(f"pod/labels/{requirement.key}") for requirement in requirements]
            words = [requirement.words for requirement in requirements] or ["any pod"]
            whom = _Whom(namespaces.reach, tests + namespaces.tests, words + namespaces.words)
        elif containers and namespaces.reach is Reach.NAMESPACE:
            whom = _Whom(Reach.POD, [], [])
            for name in containers:
                self._reading.mention(name, fields["containers"].line)
        else:
            self._reading.warn(term.line, "a term without labelSelector matches no pod; {} matches them all")
            return _Whom(Reach.NAMESPACE, [NOBODY], ["no pod (the term has no labelSelector)"])
        if containers and "*" not in containers:
            whom.tests.append(key_in("name", containers))
            whom.words.append(describe_test("name", "In", containers))
        return whom

    def _label_key_requirements(self, fields: dict[str, Node]) -> list[Requirement]:
        """As the API server does, add the pod's own values; a key that it lacks is ignored."""
        requirements = []
        operators: dict[str, str] = {}
        for name, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in read_values(fields.get(name)):
                node = fields[name]
                if "labelSelector" not in fields:
                    raise node.key_error(f"{name} needs a labelSelector, even an empty one")
                if operators.setdefault(label_key(key, node.line), operator) != operator:
                    raise node.error(f"{quoted(key)} is in both matchLabelKeys and mismatchLabelKeys")
                self._reading.label_keys.add(key)
                if key in self._reading.labels:
                    requirements.append(Requirement(key, operator, (self._reading.labels[key],), node.line))
        return requirements

    def _namespaces(self, fields: dict[str, Node], preferred: bool) -> _Whom | None:
        names = read_values(fields.get("namespaces"))
        selector = fields.get("namespaceSelector")
        if selector is None:
            return _in_namespaces(set(names), excluded=False) if names else _Whom(Reach.NAMESPACE, [], [])
        requirements = read_label_selector(selector)
        unknown = next((item for item in requirements if item.key != NAMESPACE_LABEL), None)
        if unknown is None:
            return _selected_namespaces(requirements, set(names))
        cause = f"a node knows only the label {NAMESPACE_LABEL} of a namespace, not {quoted(unknown.key)}"
        if not preferred:
            raise selector.error(f"{cause}; list the names under namespaces")
        self._reading.warn(selector.line, f"{cause}; the term is left out")
        return None


def _selected_namespaces(requirements: list[Requirement], listed: set[str]) -> _Whom:
    """Return the union of the namespaces that are listed and those whose names meet the requirements."""
    allowed = [set(item.values) for item in requirements if item.operator in ("In", "DoesNotExist")]
    barred = {value for item in requirements if item.operator == "NotIn" for value in item.values}
    if allowed:
        return _in_namespaces(set.intersection(*allowed) - barred | listed, excluded=False)
    return _in_namespaces(barred - listed, excluded=True)


def _in_namespaces(names: set[str], *, excluded: bool) -> _Whom:
    if excluded and not names:
        return _Whom(Reach.NODE, [], ["any namespace"])
    words = describe_test("namespace", "NotIn" if excluded else "In", sorted(names))
    return _Whom(Reach.NODE, [key_in("namespace", names, negated=excluded)], [words])


def _topology_key(term: Node, reading: Reading, *, may_be_empty: bool) -> str:
    node = term.entries().get("topologyKey")
    if node and not node.is_null and node.text():
        return reading.cpu_label(node.text(), node.line)
    if may_be_empty:
        return EVERY_LEVEL
    raise (node or term).error("topologyKey must not be empty; use a CPU label such as numa, socket or l3")
