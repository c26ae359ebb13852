"""The operator's policies, indexed so that a container is tested only against those that may select it."""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from agent.documents.node import Node
from agent.rules.compile import CompiledPod
from agent.rules.glob import Glob, compile_glob
from agent.rules.model import ContainerRules, Exemption, PodRules
from agent.rules.policy import CompiledPolicy, read_policy
from agent.rules.selectors import read_label_map

GLOB_KEYS = ("namespace", "pod", "container")
_WILDCARD = re.compile(r"[*?\[\\]")
_MOST_CACHED = 512


class PodFacts(NamedTuple):
    """What a policy can select a pod's containers by."""

    namespace: str
    name: str
    labels: Mapping[str, str]
    qos: str
    request_of: Callable[[str], int | None]
    """A container's CPU request in thousandths, if it is known."""


class _Selection(NamedTuple):
    patterns: dict[str, str]
    globs: dict[str, Glob]
    labels: dict[str, str]
    qos: str
    whole_cpus: bool | None

    def selects(self, pod: PodFacts, texts: Mapping[str, str]) -> bool:
        request = pod.request_of(texts["container"])
        whole = None if request is None else bool(request) and not request % 1000
        return (
            self.qos in ("", pod.qos)
            and self.whole_cpus in (None, whole)
            and self.labels.items() <= pod.labels.items()
            and all(glob.matches(texts[key]) for key, glob in self.globs.items())
        )

    def covers(self, other: "_Selection") -> bool:
        """Whether it surely selects all that the other does."""
        return (
            self.qos in ("", other.qos)
            and self.whole_cpus in (None, other.whole_cpus)
            and self.labels.items() <= other.labels.items()
            and all(_pattern_covers(self.patterns[key], other.patterns[key]) for key in GLOB_KEYS)
        )


def _pattern_covers(wide: str, narrow: str) -> bool:
    if not _WILDCARD.search(narrow):
        return compile_glob(wide).matches(narrow)
    prefix = _WILDCARD.split(wide)[0]
    return wide == narrow or (wide == f"{prefix}*" and narrow.startswith(prefix))


class PolicySet:
    def __init__(self, documents: Sequence[Node]) -> None:
        self._documents = documents
        self._general = [read_policy(node, {}) for node in documents]
        self._selections: list[_Selection] = []
        self._by_label: dict[tuple[str, str], list[int]] = {}
        self._by_prefix: dict[tuple[str, int], dict[str, list[int]]] = {}
        """By a key and the length of the text before the first wildcard, and then by that text."""
        for position, node in enumerate(documents):
            self._index(position, node.at("select"))
        self._label_keys = dict.fromkeys(key for key, _ in self._by_label).keys()
        self._with_labels = lru_cache(_MOST_CACHED)(self._read_with_labels)
        self._merged: WeakKeyDictionary[CompiledPod, dict[Hashable, ContainerRules]] = WeakKeyDictionary()
        """An entry lives only as long as a pod with those annotations."""

    def merged(
        self, pod: CompiledPod, name: str, exemption: Exemption | None, policies: tuple[CompiledPolicy, ...]
    ) -> ContainerRules:
        # The containers that the annotations do not name all have the same rules.
        known = self._merged.setdefault(pod, {})
        key = (name if name in pod.mentions else None, exemption, policies)
        if (rules := known.get(key)) is None:
            if len(known) >= _MOST_CACHED:
                known.clear()
            rules = known[key] = pod.with_policies(key[0], exemption, policies)
        return rules

    def selects_by_name_or(self, labels: set[str]) -> bool:
        """Whether any policy selects pods by their name, or by one of these labels."""
        return any(x.patterns["pod"] != "*" or labels & x.labels.keys() for x in self._selections)

    def _index(self, position: int, select: Node) -> None:
        patterns = {key: select.at(key).text_or("*") for key in GLOB_KEYS}
        labels, whole = read_label_map(select.at("labels")), select.at("wholeCPUs")
        globs = {key: compile_glob(pattern) for key, pattern in patterns.items() if pattern != "*"}
        self._selections.append(
            _Selection(
                patterns,
                globs,
                labels,
                select.at("qos").text_or(""),
                None if whole.is_null else whole.boolean(),
            )
        )
        prefixes = {key: _WILDCARD.split(pattern)[0] for key, pattern in patterns.items()}
        lists = [self._by_label.setdefault(pair, []) for pair in labels.items()]
        lists += [
            self._by_prefix.setdefault((key, len(text)), {}).setdefault(text, [])
            for key, text in prefixes.items()
            if text or not (labels or any(prefixes.values()))
        ]
        # Any one of these lists would find the policy. Using the shortest keeps lookups fast.
        min(lists, key=len).append(position)

    def _read_with_labels(self, position: int, labels: tuple[tuple[str, str], ...]) -> CompiledPolicy:
        return read_policy(self._documents[position], dict(labels))

    def candidates(self, labels: Mapping[str, str], texts: Mapping[str, str]) -> Iterator[int]:
        """Yield the positions of the policies that are worth a test."""
        # A pod can have thousands of labels. The intersection walks the smaller side.
        for key in labels.keys() & self._label_keys:
            yield from self._by_label.get((key, labels[key]), ())
        for (key, length), by_text in self._by_prefix.items():
            yield from by_text.get(texts[key][:length], ())

    def covering(self, position: int) -> list[int]:
        """Return the positions of the policies that select all that this one does, its own included."""
        own = self._selections[position]
        return sorted(x for x in self.candidates(own.labels, own.patterns) if self._selections[x].covers(own))

    def selecting(self, pod: PodFacts, container: str) -> Iterator[CompiledPolicy]:
        texts = {"namespace": pod.namespace, "pod": pod.name, "container": container}
        for position in sorted(self.candidates(pod.labels, texts)):
            if self._selections[position].selects(pod, texts):
                policy = self._general[position]
                used = tuple((key, pod.labels[key]) for key in policy.label_keys if key in pod.labels)
                yield self._with_labels(position, used) if used else policy


class PodUnderPolicies(NamedTuple):
    """A pod's annotations, together with the policies that select its containers."""

    annotated: PodRules
    policies: PolicySet
    pod: PodFacts
    side_by_side: Collection[str]
    """The pod's containers, if they are known. A policy may name some that this pod does not have."""

    @property
    def names(self) -> tuple[str, ...]:
        names = dict.fromkeys(self.annotated.names)
        for name in self.side_by_side:
            for policy in self.policies.selecting(self.pod, name):
                if policy.entry.places or policy.hints:
                    names |= {x: None for x in (name, *policy.mentions) if x in self.side_by_side}
        return tuple(names)

    def for_container(self, name: str, exemption: Exemption | None = None) -> ContainerRules:
        if selecting := tuple(self.policies.selecting(self.pod, name)):
            assert isinstance(self.annotated, CompiledPod)
            return self.policies.merged(self.annotated, name, exemption, selecting)
        return self.annotated.for_container(name, exemption)
