"""What has been worked out about a pod, kept for its next call and for its replicas."""

from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import msgspec
from msgspec import structs

from agent.caches import MEGABYTE
from agent.engine.forecast.names import INDEX_LABELS
from agent.engine.forecast.needs import Needs
from agent.scheduler.attempt import Attempt
from agent.scheduler.kinds import Kind
from agent.scheduler.pods import ClusterPod, Template

MOST_BYTES = 16 * MEGABYTE
_BYTES_FOR_AN_ENTRY = 600
_BYTES_FOR_A_CHARACTER = 20
"""Of the template, once its rules are compiled."""


@dataclass(slots=True)
class KindFindings:
    reader: str
    """The uid of the only pod that they hold for, if anything tells replicas apart."""
    needs: Needs
    on_empty: tuple[str | None] | None = None
    """The refusal of an empty node, once it has been tried."""


@dataclass(slots=True)
class Findings:
    on_kinds: WeakKeyDictionary[Kind, KindFindings] = field(default_factory=WeakKeyDictionary)
    on_nodes: dict[str, tuple[Hashable, Attempt]] = field(default_factory=dict)
    """By the node's name: all that the attempt depended on, and the attempt."""


class RecentFindings:
    def __init__(self) -> None:
        self._by_workload: OrderedDict[Hashable, tuple[int, Findings]] = OrderedDict()
        """Each with its bytes when it was last used. That one comes last."""
        self._bytes = 0
        self._last: tuple[Hashable, int] | None = None

    def of(self, pod: ClusterPod) -> Findings:
        self._weigh_last()
        key = pod.namespace, _without_index(pod.template)
        entry = self._by_workload.setdefault(key, (0, Findings()))
        self._by_workload.move_to_end(key)
        self._last = key, len(pod.template)
        return entry[1]

    def _weigh_last(self) -> None:
        if self._last:
            key, characters = self._last
            before, findings = self._by_workload[key]
            entries = len(findings.on_nodes) + 4 * len(findings.on_kinds) + 1
            size = _BYTES_FOR_A_CHARACTER * characters + _BYTES_FOR_AN_ENTRY * entries
            self._by_workload[key], self._bytes = (size, findings), self._bytes + size - before
        while self._bytes > MOST_BYTES:
            self._bytes -= self._by_workload.popitem(last=False)[1][0]


def _without_index(encoded: bytes) -> bytes:
    if not any(label.encode() in encoded for label in INDEX_LABELS):
        return encoded
    template = msgspec.json.decode(encoded, type=Template)
    labels = template.labels | dict.fromkeys(INDEX_LABELS & template.labels.keys(), "")
    return msgspec.json.encode(structs.replace(template, labels=labels))
