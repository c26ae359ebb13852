"""This node's pods and the cluster's disruption budgets, reduced to a PodInfo for each pod."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import msgspec
import structlog

from agent.caches import MEGABYTE, cached
from agent.documents.node import DocumentError
from agent.kube.fingerprint import BoundPod, CountedPods
from agent.kube.objects import ENDED_PHASES, LightPod, PodStatus, is_static_uid
from agent.rules.selectors import Selector
from agent.sharing import shared
from agent.text import printable
from agent.workload.model import PodInfo
from agent.workload.pod_info import pod_info_of, selector_of
from agent.workload.quantity import QuantityError, parse_bytes

_POD = msgspec.json.Decoder(LightPod)

log = structlog.get_logger()


class _BudgetSpec(msgspec.Struct):
    selector: dict[str, Any] | None = None


class _BudgetStatus(msgspec.Struct, rename="camel"):
    disruptions_allowed: int = 0


class _BudgetObject(msgspec.Struct):
    spec: _BudgetSpec = msgspec.field(default_factory=_BudgetSpec)
    status: _BudgetStatus = msgspec.field(default_factory=_BudgetStatus)


class Budget(NamedTuple):
    selector: bytes
    """As JSON, which is small: most of a cluster's budgets never concern this node."""
    allowed: int


@dataclass(slots=True)
class KnownPod:
    namespace: str
    runtime_uid: str
    """The uid that the runtime sees, which for a static pod is not that of its mirror."""
    labels: Mapping[str, str]
    info: PodInfo
    init_names: tuple[str, ...]
    """Those under `initContainers`, so sidecars too."""


class PodStore:
    def __init__(
        self, changed: Callable[[KnownPod | None, KnownPod | None], None], counted: CountedPods
    ) -> None:
        self._changed = changed
        self.on_object: Callable[[str, LightPod | None], None] = lambda *_: None
        """Gets each version of each pod, by its uid, and None once it has ended."""
        self.counted = counted
        self.by_uid: dict[str, KnownPod] = {}
        """Those that have not finished."""

    def put(self, key: str, item: msgspec.Raw) -> None:
        pod = _POD.decode(item)
        metadata, phase = pod.metadata, shared(pod.status.phase)
        metadata.uid = key  # They are equal, and the watch keeps `key` in memory anyway.
        namespace, runtime_uid = shared(metadata.namespace), pod.runtime_uid
        self.counted.set(key, BoundPod(namespace, metadata.name, runtime_uid, phase))
        self.on_object(key, None if phase in ENDED_PHASES else pod)
        if phase in ENDED_PHASES:
            self._changed(self.by_uid.pop(key, None), None)
            return
        init_names = tuple(x.get("name", "") for x in pod.spec.get("initContainers", ()))
        known = KnownPod(namespace, runtime_uid, metadata.labels, _read(pod), init_names)
        before = self.by_uid.get(key)
        self.by_uid[key] = known
        self._changed(before, known)

    def drop(self, key: str) -> None:
        self.counted.set(key, None)
        self.on_object(key, None)
        self._changed(self.by_uid.pop(key, None), None)


class BudgetStore:
    def __init__(self, changed: Callable[[str, bool], None]) -> None:
        """A key is namespace/name. `changed` gets one, and whether that budget may now select other pods."""
        self._changed = changed
        self.by_namespace: defaultdict[str, dict[str, Budget]] = defaultdict(dict)

    def put(self, key: str, item: msgspec.Raw) -> None:
        budget = msgspec.json.decode(item, type=_BudgetObject)
        namespace = key.partition("/")[0]
        kept = Budget(msgspec.json.encode(budget.spec.selector), budget.status.disruptions_allowed)
        before = self.by_namespace[namespace].get(key)
        self.by_namespace[namespace][key] = kept
        if kept != before:
            self._changed(key, before is None or before.selector != kept.selector)

    def drop(self, key: str) -> None:
        namespace = key.partition("/")[0]
        self.by_namespace[namespace].pop(key, None)
        if not self.by_namespace[namespace]:
            del self.by_namespace[namespace]
        self._changed(key, True)


class PodInfos:
    """Joins pods with their budgets, and calls back only when a pod's info or a budget has changed."""

    def __init__(
        self,
        pod_info_changed: Callable[[str, PodInfo], None],
        budgets_changed: Callable[[Mapping[str, int]], None],
        fingerprint_changed: Callable[[], None],
    ) -> None:
        self._pod_info_changed = pod_info_changed
        self._budgets_changed = budgets_changed
        self._by_runtime_uid: dict[str, KnownPod] = {}
        self._allowed: dict[str, int] = {}
        self._closed = False
        self.pods = PodStore(self._pod_changed, CountedPods(fingerprint_changed))
        self.budgets = BudgetStore(self._budget_changed)

    def of(self, uid: str) -> PodInfo | None:
        pod = self._by_runtime_uid.get(uid)
        return pod.info if pod else None

    def is_init_container(self, uid: str, name: str) -> bool:
        pod = self._by_runtime_uid.get(uid)
        return pod is not None and name in pod.init_names

    def uids(self) -> set[str]:
        return set(self._by_runtime_uid)

    def close(self) -> None:
        """Announce nothing more."""
        self._closed = True

    def _pod_changed(self, before: KnownPod | None, after: KnownPod | None) -> None:
        if self._closed:
            return
        if after:
            same = before is not None and before.labels == after.labels
            budgets = before.info.budgets if before and same else self._budgets_of(after)
            after.info = replace(after.info, budgets=budgets)
        for uid in dict.fromkeys(pod.runtime_uid for pod in (before, after) if pod):
            self._assign(uid, self._pod_known_as(uid))

    def _pod_known_as(self, uid: str) -> KnownPod | None:
        """Any pod can pose as a static pod's mirror. The highest priority wins, so none can lower it."""
        if not is_static_uid(uid):
            return self.pods.by_uid.get(uid)
        mirrors = (pod for pod in self.pods.by_uid.values() if pod.runtime_uid == uid)
        return max(mirrors, key=lambda pod: pod.info.priority or 0, default=None)

    def _assign(self, uid: str, after: KnownPod | None) -> None:
        before = self._by_runtime_uid.pop(uid, None)
        if after:
            self._by_runtime_uid[uid] = after
        if any(pod and pod.info.budgets for pod in (before, after)):
            self._announce_budgets()
        if after and (before is None or before.info != after.info):
            self._pod_info_changed(uid, after.info)

    def _budget_changed(self, key: str, reselect: bool) -> None:
        if self._closed:
            return
        changed = self._reselect(key) if reselect else []
        if changed or key in self._allowed:
            self._announce_budgets()
        for pod in changed:
            self._pod_info_changed(pod.runtime_uid, pod.info)

    def _reselect(self, key: str) -> list[KnownPod]:
        """Return the pods that this budget has begun or ceased to select."""
        namespace = key.partition("/")[0]
        budget = self.budgets.by_namespace.get(namespace, {}).get(key)
        changed = []
        for pod in self.pods.by_uid.values():
            if pod.namespace == namespace:
                selected = budget is not None and _selects(budget.selector, pod.labels)
                if selected != (key in pod.info.budgets):
                    pod.info = replace(pod.info, budgets=tuple(sorted({key} ^ {*pod.info.budgets})))
                    changed.append(pod)
        return [pod for pod in changed if self._by_runtime_uid.get(pod.runtime_uid) is pod]

    def _budgets_of(self, pod: KnownPod) -> tuple[str, ...]:
        budgets = self.budgets.by_namespace.get(pod.namespace, {})
        return tuple(sorted(key for key, budget in budgets.items() if _selects(budget.selector, pod.labels)))

    def _announce_budgets(self) -> None:
        allowed = {
            key: self.budgets.by_namespace[pod.namespace][key].allowed
            for pod in self._by_runtime_uid.values()
            for key in pod.info.budgets
        }
        if allowed != self._allowed:
            self._allowed = allowed
            self._budgets_changed(allowed)


def _read(pod: LightPod) -> PodInfo:
    try:
        metadata, status = (
            {"ownerReferences": pod.metadata.owner_references},
            {"qosClass": pod.status.qos_class},
        )
        info = pod_info_of({"spec": pod.spec, "metadata": metadata, "status": status})
    except DocumentError as error:
        path = f"{pod.metadata.namespace}/{pod.metadata.name}"
        log.warning("only a pod's priority can be read", pod=printable(path), cause=printable(error.cause))
        return PodInfo(pod.spec.get("priority"), preempts=pod.spec.get("preemptionPolicy") != "Never")
    return _as_allocated(info, pod.status)


def _as_allocated(info: PodInfo, status: PodStatus) -> PodInfo:
    """Prefer the memory in the status: the spec may ask for a resize that the kubelet never grants."""
    containers = dict(info.containers)
    for each in status.all_containers:
        if each.name in containers and (memory := each.allocated_resources.get("memory")):
            with suppress(QuantityError):
                containers[each.name] = replace(containers[each.name], memory_request=parse_bytes(memory))
    return replace(info, containers=containers)


def _selects(selector: bytes, labels: Mapping[str, str]) -> bool:
    compiled = _compile(selector)
    return compiled is not None and compiled.selects(labels)


@cached(MEGABYTE)
def _compile(selector: bytes) -> Selector | None:
    try:
        return selector_of(msgspec.json.decode(selector))
    except DocumentError:
        return None  # As in Kubernetes, an invalid selector selects nothing.
