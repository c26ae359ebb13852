"""One of the operator's policies: what it gives to the containers that it selects."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from agent.documents.node import DocumentError, Node
from agent.rules.affinity import read_rule
from agent.rules.annotation_keys import PREFIXES, AnnotationKey, Form
from agent.rules.model import Mention, PeerRule
from agent.rules.placement_annotation import Entry, combined, only_fields, read_entry
from agent.rules.preference_values import SYNTAXES
from agent.rules.preferences import Choice
from agent.rules.reading import Allowance, Reading
from agent.text import quoted

HINT_FIELDS = {"affinity": True, "anti-affinity": False}
"""Whether each attracts."""
_RIVALS = (("exclusive", "prefer-shared-cpus"), ("prefer-isolated-cpus", "require-isolated-cpus"))
"""The two fields of a pair decide the same thing, so both come from the same policy or pod."""


def policy_source(name: str) -> str:
    return f"the policy {quoted(name)}"


def with_rivals(fields: Iterable[str]) -> set[str]:
    names = set(fields)
    return names.union(*(pair for pair in _RIVALS if not names.isdisjoint(pair)))


@dataclass(frozen=True, eq=False, slots=True)
class CompiledPolicy:
    name: str
    enforce: bool
    entry: Entry
    hints: Mapping[str, tuple[PeerRule, ...]]
    choices: Mapping[str, Choice]
    mentions: tuple[str, ...]
    """The containers of a selected pod that its rules name."""
    label_keys: tuple[str, ...]
    """The pod's own labels that its rules depend on."""
    cpu_labels: Mapping[str, Mention]

    @property
    def fields(self) -> list[str]:
        return [*self.entry.places, *self.hints, *self.choices]


def read_policy(node: Node, labels: Mapping[str, str]) -> CompiledPolicy:
    """Raise DocumentError even for what is only a warning in an annotation: the operator can mend it."""
    name = node.at("name").text()
    reading = Reading(policy_source(name), Allowance(), labels)
    entry = read_entry(node.at("placement"), reading)
    hints = {
        field: tuple(read_rule(item, reading, attracts) for item in node.at(field).items())
        for field, attracts in HINT_FIELDS.items()
        if not node.at(field).is_null
    }
    choices = {
        field: Choice(AnnotationKey(field, Form.PLAIN, PREFIXES[0]), None, SYNTAXES[field].read(x, reading))
        for field, x in node.at("preferences").fields(SYNTAXES).items()
    }
    for finding in reading.findings:
        raise DocumentError(finding.line, finding.cause)
    enforce = not node.at("enforce").is_null and node.at("enforce").boolean()
    mentions, label_keys = tuple(reading.mentions), tuple(sorted(reading.label_keys))
    return CompiledPolicy(name, enforce, entry, hints, choices, mentions, label_keys, reading.cpu_labels)


class Contribution(NamedTuple):
    """What the policies that select a container add to its pod's annotations."""

    entry: Entry
    hints: tuple[PeerRule, ...]
    choices: dict[str, Choice]
    policy_of: dict[str, str]
    overruled: dict[str, str]
    """The pod's own fields that do not count, each with the policy that wins over it."""


def contribution(policies: Iterable[CompiledPolicy], annotated: set[str]) -> Contribution:
    """The last policy that sets a field wins. It wins over the pod's own value only with `enforce`."""
    last: dict[str, CompiledPolicy] = {}
    for policy in policies:
        for rival in with_rivals(policy.fields).difference(policy.fields):
            last.pop(rival, None)
        last.update(dict.fromkeys(policy.fields, policy))
    taken = with_rivals(annotated)
    won = {field: policy for field, policy in last.items() if policy.enforce or field not in taken}
    entry = Entry()
    for field, policy in won.items():
        if field in policy.entry.places:
            entry = combined(entry, only_fields(policy.entry, {field}))
    return Contribution(
        entry,
        tuple(rule for field, policy in won.items() for rule in policy.hints.get(field, ())),
        {field: policy.choices[field] for field, policy in won.items() if field in policy.choices},
        {field: policy.name for field, policy in won.items()},
        {own: x.name for field, x in won.items() for own in sorted(with_rivals([field]) & annotated)},
    )
