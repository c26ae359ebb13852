"""Finds the policies that would refuse, on any machine, every container that they apply to."""

from collections.abc import Iterable, Iterator, Sequence

from agent.config.model import Selection, Settings, ZoneSettings
from agent.documents.node import DocumentError, Node
from agent.rules.contradictions import (
    Contradiction,
    among_cpu_rules,
    among_peer_rules,
    hard_cpu_rules,
    needed_labels,
    why_not_owned,
    with_isolation,
)
from agent.rules.labels import KNOWN_KEYS
from agent.rules.placement_annotation import rules_of
from agent.rules.policy import CompiledPolicy, contribution, policy_source, read_policy
from agent.rules.preferences import preferences_of
from agent.rules.satisfiable import BUILT_IN_VALUES, Values
from agent.text import did_you_mean, quoted


class _Selected:
    """All that is known of a container that a policy selects."""

    def __init__(self, select: Selection) -> None:
        self._facts = {f"pod/labels/{key}": value for key, value in select.labels.items()}

    def lookup(self, key: str) -> str | None:
        return self._facts.get(key)


def label_values(zones: Iterable[ZoneSettings]) -> Values:
    """Return the values of the built-in labels, and of those that these zones define."""
    values = {key: dict.fromkeys(each) for key, each in BUILT_IN_VALUES.items()}
    for zone in zones:
        for key, value in zone.labels.items():
            values.setdefault(key, {None: None})[value] = None
    return values


def check_policies(document: Node, settings: Settings, values: Values) -> list[tuple[int, str]]:
    """Raise DocumentError for the first such policy. Return the line and the cause of each lesser fault.

    `values` must cover the zones of every override, since a policy's pods may go only to those nodes.
    """
    compiled = [read_policy(node, {}) for node in document.at("policies").items()]
    warnings = [warning for policy in compiled for warning in _unknown_labels(policy, values)]
    for position, policy in enumerate(settings.policies):
        together = [compiled[each] for each in settings.policy_set.covering(position)]
        for where, cause in _contradictions(policy.select, together, values):
            raise _hopeless(policy.name, where.line, cause)
    return warnings


def _hopeless(name: str, line: int, cause: str) -> DocumentError:
    return DocumentError(line, f"{policy_source(name)} would refuse every container that it is for: {cause}")


def _unknown_labels(policy: CompiledPolicy, values: Values) -> Iterator[tuple[int, str]]:
    """Raise DocumentError if a hard rule needs one."""
    known = {*KNOWN_KEYS, *values}
    unknown = {label: mention for label, mention in policy.cpu_labels.items() if label not in known}
    absent = {**values, **dict.fromkeys(unknown, (None,))}
    for label, mention in unknown.items():
        advice = did_you_mean(label, sorted(known)) or "; give it to some under zones"
        cause = f"no CPU has the label {quoted(label)}{advice}"
        if label in needed_labels(rules_of(policy.entry), absent):
            raise _hopeless(policy.name, mention.line, cause)
        yield mention.line, f"in {policy_source(policy.name)}, {cause}"


def _contradictions(
    select: Selection, policies: Sequence[CompiledPolicy], values: Values
) -> Iterator[Contradiction]:
    given = contribution(policies, set())
    rules = rules_of(given.entry, preferences=preferences_of(given.choices))
    hard, wanted = hard_cpu_rules(rules), rules.preferences
    if found := among_cpu_rules(hard, values):
        yield from found
        return
    shares = select.qos == "BestEffort" or (
        bool(wanted.shared) if wanted.exclusive is None else not wanted.exclusive
    )
    if not shares and (cause := why_not_owned(rules)):
        yield Contradiction(given.entry.places["own"], cause)
    yield from with_isolation(
        hard, values, requires_isolated=wanted.require_isolated and not shares, shares=shares
    )
    yield from among_peer_rules(rules, _Selected(select))
