"""Compiles a pod's annotations into the rule model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse, islice
from weakref import WeakValueDictionary

from agent.documents.node import DocumentError
from agent.rules import size_limits
from agent.rules.affinity import read_affinity
from agent.rules.annotation_keys import (
    OUR_KEY,
    PREFIXES,
    RULE_NAMES,
    AnnotationKey,
    near_miss,
    parse_key,
    those_that_might_be_ours,
)
from agent.rules.exemptions import for_ephemeral, spared_entry
from agent.rules.model import ContainerRules, Exemption, Mention, PeerRule, Preferences
from agent.rules.opt_outs import declining, switching_off
from agent.rules.placement_annotation import Entry, combined, only_fields, read_placement, rules_of
from agent.rules.policy import HINT_FIELDS, CompiledPolicy, contribution, policy_source
from agent.rules.preferences import Choice, preferences_of, read_choices, winners
from agent.rules.quiet_values import CRIO_DOMAIN, CRIO_KEY, crio_findings, read_crio
from agent.rules.reading import Allowance, Finding, Reading

_Items = tuple[tuple[str, str], ...]

# Each guess at a misspelt key takes a fraction of a millisecond.
_GUESSES = 16
_MAY_BE_HARD = ("placement", "require-isolated-cpus", "strict.topologyhints")
_READ_FIRST = (*_MAY_BE_HARD, "affinity", "anti-affinity")
_PLAIN_AND_FIRST = frozenset(f"{prefix}/{name}" for prefix in PREFIXES for name in _READ_FIRST)
_NO_PREFERENCES = Preferences()
_NO_ENTRY = Entry()


class CompiledPod:
    """A pod's rules. Pods with the same annotations share one, so it never changes once it is built."""

    def __init__(self, annotations: Mapping[str, str], labels: Mapping[str, str]) -> None:
        self._crio = {x: annotations[x] for x in filter(CRIO_KEY.fullmatch, annotations)}
        self.annotations = {x: annotations[x] for x in filter(OUR_KEY.fullmatch, annotations)} | self._crio
        """The annotations that it was compiled from, without those whose keys are misspelt."""
        self.mentions: dict[str, Mention] = {}
        self.label_keys: set[str] = set()
        self._variants: _Variants | None = None
        """Held only to keep it in the cache."""
        self.cpu_labels: dict[str, Mention] = {}
        self.profiles: dict[str, Mention] = {}
        self._findings: list[Finding] = []
        self._placement: dict[str, Entry] = {}
        self._hints: dict[str, list[PeerRule]] = {}
        self._choices: dict[str | None, list[Choice]] = {}
        """By container; under None are those for the whole pod."""
        self._containers: dict[tuple[str | None, Exemption | None], ContainerRules] = {}
        allowance = Allowance()
        for key in self._keys_to_read(annotations):
            name = str(key)
            self._read(key, annotations[name], Reading(name, allowance, labels))
        for text in islice(self._crio, size_limits.ANNOTATIONS):
            if container := text.partition("/")[2]:
                self.mentions.setdefault(container, Mention(text, 0))
        self.names = tuple(self.mentions)

    @property
    def findings(self) -> list[Finding]:
        """All that is wrong, whichever container it concerns."""
        choices = [x.finding for each in self._choices.values() for x in each if x.finding]
        return self._findings + choices + crio_findings(self._crio)

    def for_container(self, name: str, exemption: Exemption | None = None) -> ContainerRules:
        key = (name if name in self.mentions else None, exemption)
        if (rules := self._containers.get(key)) is None:
            rules = self._assemble(key[0], *self._parts(*key))
            rules = self._containers[key] = (
                for_ephemeral(rules) if exemption is Exemption.EPHEMERAL else rules
            )
        return rules

    @property
    def has_placement(self) -> bool:
        return bool(self._placement)

    def place_of(self, field: str, container: str) -> Mention:
        """Return where a field of nearfar/placement that holds for the container stands."""
        entries = (self._placement.get(name) for name in (container, "*"))
        return next(entry.places[field] for entry in entries if entry and field in entry.places)

    def _keys_to_read(self, annotations: Mapping[str, str]) -> list[AnnotationKey]:
        parsed = {text: parse_key(text) for text in annotations if text not in self._crio}
        unknown = [text for text, key in parsed.items() if key is None and CRIO_DOMAIN not in text]
        for text in unknown[:_GUESSES]:
            if cause := near_miss(text):
                self._findings.append(Finding(text, 0, cause))
        distinct: dict[object, AnnotationKey] = {}
        for key in sorted(filter(None, parsed.values()), key=_reading_order):
            distinct.setdefault((key.name, key.form, key.container), key)
        keys = list(distinct.values())
        if len(keys) > size_limits.ANNOTATIONS:
            cause = f"too many annotations; the limit for one pod is {size_limits.ANNOTATIONS}"
            self._findings.append(Finding(str(keys[size_limits.ANNOTATIONS]), 0, cause))
        return keys[: size_limits.ANNOTATIONS]

    def _read(self, key: AnnotationKey, text: str, reading: Reading) -> None:
        try:
            if key.name == "placement":
                self._placement = read_placement(text, reading)
            elif key.name in RULE_NAMES:
                for owner, rules in read_affinity(text, reading, attracts=key.name == "affinity").items():
                    self._hints.setdefault(owner, []).extend(rules)
            else:
                for choice in read_choices(key, text, reading):
                    self._choices.setdefault(choice.container, []).append(choice)
        except DocumentError as error:
            refuses = key.name == "placement"
            self._findings.append(Finding(reading.annotation, error.line, error.cause, refuses=refuses))
            return
        finally:
            # A label can be the cause of a fault, so it counts even then.
            self.label_keys |= reading.label_keys
        self._findings += reading.findings
        self.cpu_labels |= reading.cpu_labels
        self.profiles |= reading.profiles
        for name, mention in reading.mentions.items():
            self.mentions.setdefault(name, mention)

    def with_policies(
        self, name: str | None, exemption: Exemption | None, policies: Sequence[CompiledPolicy]
    ) -> ContainerRules:
        """Return the rules of a container that these policies select."""
        rules = self._merged(name, exemption, policies, {})
        if exemption is Exemption.EPHEMERAL or not any(policy.enforce for policy in policies):
            return rules
        own = self._winners(name)
        if void := switching_off(policies, rules.policy_of, own):
            rules = self._merged(name, exemption, policies, void)
        if exemption is None and (declined := declining(policies, rules.policy_of, own)):
            return replace(rules, without_opt_outs=self._merged(name, None, policies, void | declined))
        return rules

    def _merged(
        self,
        name: str | None,
        exemption: Exemption | None,
        policies: Sequence[CompiledPolicy],
        void: dict[str, str],
    ) -> ContainerRules:
        """`void` has the pod's preferences that do not count, each with the policy that is the cause."""
        entry, hints, won = self._parts(name, exemption)
        won = {field: choice for field, choice in won.items() if field not in void}
        hinted = {field for field, attracts in HINT_FIELDS.items() if attracts in {x.attracts for x in hints}}
        added = contribution(policies, {*entry.places, *hinted, *won})
        entry = only_fields(entry, entry.places.keys() - added.overruled.keys())
        dropped = {attracts for field, attracts in HINT_FIELDS.items() if field in added.overruled}
        hints = [rule for rule in hints if rule.attracts not in dropped]
        won = {field: choice for field, choice in won.items() if field not in added.overruled}
        given = spared_entry(
            added.entry, Exemption.SHARED_INIT if exemption is Exemption.SHARED else exemption
        )
        rules = self._assemble(name, combined(given, entry), [*added.hints, *hints], won | added.choices)
        ignored = [
            f"its own {field} is ignored: {policy_source(policy)} is enforced"
            for field, policy in (void | added.overruled).items()
        ]
        rules = replace(
            rules,
            policy_of=added.policy_of,
            only_policies=bool(given.places or added.hints)
            and not (entry.places or hints or won.keys() & _MAY_BE_HARD),
            warnings=(*ignored, *rules.warnings),
        )
        return for_ephemeral(rules) if exemption is Exemption.EPHEMERAL else rules

    def _parts(
        self, name: str | None, exemption: Exemption | None
    ) -> tuple[Entry, list[PeerRule], dict[str, Choice]]:
        own = self._placement.get(name) if name is not None else None
        entry = combined(spared_entry(self._placement.get("*", _NO_ENTRY), exemption), own or _NO_ENTRY)
        return entry, self._hints.get(name, []) if name is not None else [], self._winners(name)

    def _winners(self, name: str | None) -> dict[str, Choice]:
        return winners(x for key in dict.fromkeys((None, name)) for x in self._choices.get(key, ()))

    def _assemble(
        self, name: str | None, entry: Entry, hints: list[PeerRule], won: dict[str, Choice]
    ) -> ContainerRules:
        findings = [finding for finding in self._findings if finding.container in (None, name)]
        findings += [choice.finding for choice in won.values() if choice.finding]
        preferences = preferences_of(won) if won else _NO_PREFERENCES
        if self._crio:
            crio, faults = read_crio(self._crio, name)
            preferences, findings = replace(preferences, crio=crio), findings + faults
        warnings = (finding.message for finding in findings if not finding.refuses)
        return rules_of(
            entry,
            hints,
            preferences=preferences,
            tags=(won["tags"].value or {}) if "tags" in won else {},
            warnings=tuple(islice(warnings, size_limits.WARNINGS)),
            refusal=next((finding.message for finding in findings if finding.refuses), None),
        )


def _reading_order(key: AnnotationKey) -> tuple[object, ...]:
    """Hard rules come first, so that hints cannot use up the pod's limits before them."""
    rank = _READ_FIRST.index(key.name) if key.name in _READ_FIRST else len(_READ_FIRST)
    return rank, key.name, key.precedence, key.container or ""


class _Variants:
    """One set of annotations, compiled for each set of values of the labels that they read."""

    def __init__(self, annotations: _Items) -> None:
        self._annotations = annotations
        self._label_keys: list[str] = []
        self._by_labels: WeakValueDictionary[_Items, CompiledPod] = WeakValueDictionary()

    def with_labels(self, labels: Mapping[str, str]) -> CompiledPod:
        compiled = self._by_labels.get(self._used(labels))
        if compiled is None:
            compiled = CompiledPod(dict(self._annotations), labels)
            compiled._variants = self
            self._label_keys = sorted(compiled.label_keys.union(self._label_keys))
            self._by_labels[self._used(labels)] = compiled
        return compiled

    def _used(self, labels: Mapping[str, str]) -> _Items:
        return tuple((key, labels[key]) for key in self._label_keys if key in labels)


_NO_RULES = CompiledPod({}, {})
# An entry lives only as long as a pod that uses it, which bounds the cache.
_compiled: WeakValueDictionary[_Items, _Variants] = WeakValueDictionary()


def compile_pod(annotations: Mapping[str, str], labels: Mapping[str, str] | None = None) -> CompiledPod:
    """Compile the annotations; whatever is wrong with them becomes a warning or a refusal.

    The pod's labels matter only to matchLabelKeys and mismatchLabelKeys.
    """
    keys = those_that_might_be_ours(annotations)
    if not keys:
        return _NO_RULES
    ours = tuple((key, annotations[key]) for key in sorted(_worth_reading(keys)))
    variants = _compiled.get(ours)
    if variants is None:
        variants = _compiled[ours] = _Variants(ours)
    return variants.with_labels(labels or {})


def _worth_reading(keys: list[str]) -> list[str]:
    """Of very many keys, keep few. Those that may hold hard rules come first."""
    if len(keys) <= size_limits.KEYS:
        return keys
    keys = sorted(keys)
    ours = list(filter(OUR_KEY.fullmatch, keys))
    ours.sort(key=lambda text: not text.startswith(_MAY_BE_HARD))
    plain = _PLAIN_AND_FIRST.intersection(ours)
    crio = islice(filter(CRIO_KEY.fullmatch, keys), size_limits.KEYS)
    unknown = (x for x in filterfalse(OUR_KEY.fullmatch, keys) if CRIO_DOMAIN not in x)
    return [*{*plain, *ours[: size_limits.KEYS], *crio, *islice(unknown, _GUESSES)}]


def stand_in_rules(annotations: Mapping[str, str]) -> CompiledPod:
    """For a pod whose compilation failed: no rules, and a refusal if any of them may have been hard."""
    rules = CompiledPod({}, {})
    for text in annotations:
        if key := parse_key(text):
            cause = "nearfar failed while reading it; the agent's log has the cause"
            rules._findings.append(Finding(text, 0, cause, refuses=key.name in _MAY_BE_HARD))
    return rules
