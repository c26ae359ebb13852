"""A node's pods and their places, as values that can be sent over the network and loaded again.

Other releases read these shapes, so a field may be added, with a default, but never changed.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct, field

from agent.caches import MEGABYTE, Cache
from agent.engine.constraints.violations import describe_rule, is_in_violation, violations_of
from agent.engine.explain.refusal_log import Refusal
from agent.engine.state.container import ContainerState, History
from agent.engine.state.placement import MACHINE, MemoryCharge, Placement, Reason, pool_and_home
from agent.engine.state.state import State
from agent.rules.compile import CompiledPod, compile_pod
from agent.rules.model import HintSource
from agent.sharing import shared
from agent.workload.build import build_container, build_pod
from agent.workload.kubelet_labels import own_labels
from agent.workload.model import Container, DeviceHint, Pod, PodInfo, Qos, Resources
from topology.cpuset import format_list, parse_list


class ContainerSnapshot(Struct, frozen=True, omit_defaults=True):
    """Sets are in list syntax. The runtime's ids are left out, so that a restart is no change."""

    name: str
    resources: Resources
    mems: str
    reason: str = ""
    labels: dict[str, str] = {}
    devices: tuple[tuple[str, str, HintSource], ...] = ()
    missing_devices: tuple[str, ...] = ()
    holds_gpu: bool = False
    hugepages_known: bool = True
    exclusive: str = ""
    parked: str = ""
    span: str = ""
    home: str = MACHINE
    charge: int = 0
    floats: bool = False
    waiting: bool = field(default=False, name="short")
    relaxed: bool = False
    demoted: bool = False
    memory: tuple[MemoryCharge, ...] = ()
    local_mems: str = ""
    """Empty if they are `mems`."""
    expected: bool = False
    """It has not been created. Its place is held, since its pod is bound to the node."""


class PodSnapshot(Struct, frozen=True, omit_defaults=True):
    namespace: str
    name: str
    qos: Qos
    info: PodInfo = field(name="standing")
    containers: tuple[ContainerSnapshot, ...]
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    """Only those that nearfar reads."""


class Problem(Struct, frozen=True):
    uid: str
    namespace: str
    pod: str
    container: str
    kind: str
    """`refused` or `violated`. A later release may add others."""
    reason: str


def snapshot_of(state: State, without: Collection[str]) -> dict[str, PodSnapshot]:
    """The oldest pod comes first. `without` has the ids of containers to leave out."""
    pods = {uid: [x for x in members if x.spec.id not in without] for uid, members in state.by_pod.items()}
    return {uid: _pod_snapshot(members) for uid, members in pods.items() if members}


def _pod_snapshot(members: list[ContainerState]) -> PodSnapshot:
    pod = members[-1].spec.pod
    annotations = pod.rules.annotations if isinstance(pod.rules, CompiledPod) else {}
    containers = tuple(map(_container_snapshot, sorted(members, key=lambda x: x.spec.name)))
    return PodSnapshot(
        pod.namespace, pod.name, pod.qos, pod.info, containers, own_labels(pod.labels), annotations
    )


def _container_snapshot(container: ContainerState) -> ContainerSnapshot:
    spec, placement = container.spec, container.committed
    assert placement
    return ContainerSnapshot(
        name=spec.name,
        resources=spec.resources,
        mems=format_list(placement.mems),
        reason=placement.why.reason,
        labels=own_labels(spec.labels),
        devices=tuple((x.name, format_list(x.cpus), x.source) for x in spec.devices),
        missing_devices=spec.missing_devices,
        holds_gpu=spec.holds_gpu,
        hugepages_known=spec.hugepages_known,
        exclusive=format_list(placement.exclusive),
        parked=format_list(placement.parked),
        span=format_list(placement.span),
        home=placement.home_name,
        charge=placement.charge,
        floats=placement.is_floating,
        waiting=placement.waiting,
        relaxed=placement.relaxed,
        demoted=container.history.demoted,
        memory=placement.memory,
        local_mems=format_list(placement.chosen),
        expected=container.history.expected,
    )


_shared_by_replicas: Cache[bytes, tuple[dict[str, str], PodInfo]] = Cache(
    msgspec.msgpack.Decoder(tuple[dict[str, str], PodInfo]).decode, 16 * MEGABYTE
)


def load_pod(state: State, uid: str, snapshot: PodSnapshot) -> None:
    """Add a pod exactly where it was. Raises ValueError for a place that this machine cannot have."""
    namespace = shared(snapshot.namespace)
    labels, info = _shared_by_replicas[msgspec.msgpack.encode((snapshot.labels, snapshot.info))]
    pod = build_pod(
        namespace,
        snapshot.name,
        uid,
        qos=snapshot.qos,
        rules=compile_pod(snapshot.annotations, labels),
        labels=labels,
        info=info,
    )
    for each in snapshot.containers:
        placement = _floating[msgspec.msgpack.encode(each)] if each.floats else _placement(each)
        cpus = placement.held | placement.span
        nodes = [placement.mems, placement.chosen, *(1 << x.node for x in placement.memory if x.node >= 0)]
        if (
            placement.held & state.capacity.held
            or cpus & ~state.layout.cpus
            or not placement.mems
            or any(x & ~state.memory.nodes for x in nodes)
        ):
            raise ValueError(f"{namespace}/{pod.name}/{each.name} has an impossible place")
        state.now += 1  # Only the order of arrival counts.
        history = History.of_hold(state.now) if each.expected else History(state.now, demoted=each.demoted)
        container = state.new_container(_container(pod, each), history)
        state.add_as_newest(container)
        state.place(container, placement)
        container.committed = placement


def _container(pod: Pod, snapshot: ContainerSnapshot) -> Container:
    return build_container(
        pod,
        shared(snapshot.name),
        shared(snapshot.resources),
        labels=snapshot.labels,
        devices=tuple(DeviceHint(x, parse_list(cpus), source) for x, cpus, source in snapshot.devices),
        holds_gpu=snapshot.holds_gpu,
        hugepages_known=snapshot.hugepages_known,
        missing_devices=snapshot.missing_devices,
    )


def _placement(snapshot: ContainerSnapshot) -> Placement:
    pool, home = pool_and_home(shared(snapshot.home), floats=snapshot.floats)
    return Placement(
        exclusive=parse_list(snapshot.exclusive),
        parked=parse_list(snapshot.parked),
        span=parse_list(snapshot.span),
        home=home,
        charge=snapshot.charge,
        pool=pool,
        waiting=snapshot.waiting,
        relaxed=snapshot.relaxed,
        mems=parse_list(snapshot.mems),
        chosen=parse_list(snapshot.local_mems),
        memory=snapshot.memory,
        why=Reason(shared(snapshot.reason)),
    )


_floating: Cache[bytes, Placement] = Cache(
    lambda encoded: _placement(msgspec.msgpack.decode(encoded, type=ContainerSnapshot)), 4 * MEGABYTE
)
"""Containers of one size float alike on every node."""


def problems_of(state: State, refusals: Iterable[Refusal]) -> list[Problem]:
    return [*(_problem(x.container, "refused", x.why.reason) for x in refusals), *_violations(state)]


def _violations(state: State) -> Iterator[Problem]:
    for container in state.containers.values():
        if container.has_hard_rules and not container.history.expected and is_in_violation(state, container):
            rules = [describe_rule(state, x.rule) for x in violations_of(state, container) if x.enforced]
            if rules:
                yield _problem(container.spec, "violated", "; ".join(dict.fromkeys(rules)))


def _problem(spec: Container, kind: Literal["refused", "violated"], reason: str) -> Problem:
    return Problem(spec.pod.uid, spec.pod.namespace, spec.pod.name, spec.name, kind, reason)
