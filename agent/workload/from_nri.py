"""Pods and containers from NRI's messages, which hold cgroup values rather than Kubernetes' requests."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

from agent.rules.compile import CompiledPod, compile_pod, stand_in_rules
from agent.rules.container_names import name_warnings
from agent.sharing import shared
from agent.workload.gpu_signs import shows_gpu
from agent.workload.model import Container, Pod, PodInfo, Qos, Resources
from agent.workload.resource_annotation import read_override
from nri_proto.generated import nri_pb2 as nri

_LEAST_SHARES = 2
_MOST_SHARES = 262144
_DEFAULT_PERIOD = 100_000
_PAGE_SIZE = re.compile(r"(\d{1,6})([KMGT]?)i?B", re.ASCII | re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class PodReading:
    """All that is worked out once for a pod."""

    pod: Pod
    rules: CompiledPod
    declared: Mapping[str, Resources]
    """The exact resources that an annotation gives, by container name."""
    warnings: tuple[str, ...]


def read_pod(sandbox: nri.PodSandbox, info: PodInfo, *, after_fault: bool = False) -> PodReading:
    annotations, labels = _copied(sandbox.annotations), _labels(sandbox.labels)
    rules = stand_in_rules(annotations) if after_fault else compile_pod(annotations, labels)
    linux = sandbox.linux
    qos = qos_of(parent := linux.cgroup_parent)
    pod = Pod(
        id=sandbox.id,
        uid=uid_of(sandbox),
        namespace=sandbox.namespace,
        name=sandbox.name,
        qos=qos,
        rules=rules,
        labels=labels,
        total=resources_of(linux.pod_resources, qos),
        info=info,
        # With `cgroupsPerQOS: false` the parent is empty.
        qos_known="kubepods" in parent or qos is not Qos.GUARANTEED,
    )
    return PodReading(pod, rules, *read_override({} if after_fault else annotations))


def read_container(
    message: nri.Container, reading: PodReading, machine_memory: int, *, trusted: bool = False
) -> Container:
    """Only a `trusted` pod may declare requests that the runtime's values do not confirm."""
    linux, pod = message.linux, reading.pod
    if not pod.qos_known:
        pod = replace(pod, qos=pod.info.qos or _likely_qos(linux))
    values = linux.resources
    resources = resources_of(values, pod.qos)
    if pod.qos is Qos.BURSTABLE:
        resources = _with_memory_request(resources, linux.oom_score_adj.value, machine_memory)
    warnings = reading.warnings + name_warnings(reading.rules, message.name, reading.pod.info.containers)
    if declared := reading.declared.get(message.name):
        if _contradicts(declared, resources, values.cpu.shares.value) or not (
            trusted or _is_confirmed(declared, resources, pod.qos, linux, machine_memory)
        ):
            warnings += ("the resources annotation is left out, as the runtime gives other values",)
        else:
            resources = _refined(resources, declared)
    # CRI-O takes the name from a label that only the kubelet sets, and namesakes would replace each other.
    name = message.name or message.id
    return Container(
        id=message.id,
        name=name,
        pod=pod,
        resources=resources,
        labels=_labels(message.labels),
        warnings=warnings,
        holds_gpu=shows_gpu(message),
        # The kubelet lists every page size, even with a limit of 0. By default, containerd drops the list.
        hugepages_known=bool(values.hugepage_limits),
    )


def _likely_qos(linux: nri.LinuxContainer) -> Qos:
    """Read the class from the OOM score. Node-critical pods of any class have the Guaranteed score."""
    score = linux.oom_score_adj.value
    if score >= 1000:
        return Qos.BEST_EFFORT
    lacks_limit = score < 0 and linux.resources.memory.limit.value <= 0
    return Qos.BURSTABLE if score >= 2 or lacks_limit else Qos.GUARANTEED


def _copied(entries: Mapping[str, str]) -> dict[str, str]:
    """For protobuf's maps, this takes two thirds of the time of dict()."""
    return {key: entries[key] for key in entries}


def _labels(entries: Mapping[str, str]) -> dict[str, str]:
    """Labels are kept for a container's life, and nearly all containers have the same keys."""
    return {shared(key): entries[key] for key in entries}


def resized(container: nri.Container, requested: nri.LinuxResources) -> nri.Container:
    """Return the container as it will be after an update, in which zero means unchanged."""
    after = nri.Container()
    after.CopyFrom(container)
    resources = after.linux.resources
    if requested.hugepage_limits:
        del resources.hugepage_limits[:]
    # Merging copies only the values that are not zero.
    resources.MergeFrom(requested)
    return after


def uid_of(sandbox: nri.PodSandbox) -> str:
    """A pod that no kubelet made may have no uid."""
    return sandbox.uid or sandbox.id


def qos_of(cgroup_parent: str) -> Qos:
    if "besteffort" in cgroup_parent:
        return Qos.BEST_EFFORT
    return Qos.BURSTABLE if "burstable" in cgroup_parent else Qos.GUARANTEED


def resources_of(values: nri.LinuxResources, qos: Qos) -> Resources:
    cpu = values.cpu
    quota = cpu.quota.value
    limit = round(quota * 1000 / (cpu.period.value or _DEFAULT_PERIOD)) if quota > 0 else 0
    hugepages = _hugepages(values) if values.hugepage_limits else ()
    return _resources(qos, cpu.shares.value, limit, max(values.memory.limit.value, 0), hugepages)


@lru_cache(maxsize=256)
def _resources(
    qos: Qos, shares: int, limit: int, memory: int, hugepages: tuple[tuple[int, int], ...]
) -> Resources:
    """A node's containers come in few sizes."""
    # The kubelet rounds down on the way to shares, so rounding up is exact.
    request = -(-min(shares, _MOST_SHARES) * 1000 // 1024) if shares > _LEAST_SHARES else 0
    if qos is not Qos.GUARANTEED:
        return Resources(request, limit, 0, memory, hugepages)
    if _shares_hide_request(shares, limit):
        request = limit
    # Under pod-level resources, a container of a Guaranteed pod can have a limit above its request.
    return Resources(request, max(request, limit), memory, memory, hugepages)


def _shares_of(milli: int) -> int:
    return max(_LEAST_SHARES, min(milli * 1024 // 1000, _MOST_SHARES))


def _shares_hide_request(shares: int, limit: int) -> bool:
    """Shares stop at 256 CPUs, and other NRI policies cut them down to a container's shared part."""
    whole, fraction = divmod(limit, 1000)
    if shares >= _MOST_SHARES:
        return whole >= 256
    return whole > 0 and shares in (0, _LEAST_SHARES, whole, _shares_of(fraction))


def _hugepages(values: nri.LinuxResources) -> tuple[tuple[int, int], ...]:
    """Page sizes are spelled like 2MB, and mean powers of two."""
    limits = {}
    for entry in values.hugepage_limits:
        if entry.limit and (found := _PAGE_SIZE.fullmatch(entry.page_size)):
            number, unit = found.groups()
            limits[int(number) << 10 * ("", *"KMGT").index(unit.upper())] = entry.limit
    return tuple(sorted(limits.items()))


@lru_cache(maxsize=256)
def _with_memory_request(resources: Resources, oom_score_adj: int, machine_memory: int) -> Resources:
    """The kubelet lowers a Burstable container's OOM score by the thousandths of memory that it requests."""
    if not 3 <= oom_score_adj <= 999:
        # The score does not tell, and Kubernetes' default is the limit.
        return replace(resources, memory_request=resources.memory_limit)
    request = -(-(1000 - oom_score_adj) * machine_memory // 1000)
    return replace(resources, memory_request=min(request, resources.memory_limit or request))


def _contradicts(declared: Resources, derived: Resources, shares: int) -> bool:
    """Any tenant can write the annotation, and a resize leaves it stale, so it may only add precision."""
    cpu = declared.cpu_request
    if cpu and shares and cpu != derived.cpu_request and _shares_of(cpu) != shares:
        return True
    return 0 < derived.memory_limit < declared.memory_request


def _is_confirmed(
    declared: Resources, derived: Resources, qos: Qos, linux: nri.LinuxContainer, machine_memory: int
) -> bool:
    """Whether the runtime's values set a bound on both requests, and the declared ones are within it."""
    # The kubelet gives the fewest shares to any request of up to 2m.
    most_cpu = max(derived.cpu_request, 0 if qos is Qos.BEST_EFFORT else _LEAST_SHARES)
    if linux.resources.cpu.shares.value >= _MOST_SHARES:
        most_cpu = max(most_cpu, derived.cpu_limit)
    most_memory, score = derived.memory_limit, linux.oom_score_adj.value
    if qos is Qos.BURSTABLE and 2 <= score <= 999 and machine_memory:
        # The score stops at 3.
        most_memory = (1001 - score) * machine_memory // 1000 if score > 3 else machine_memory
    return declared.cpu_request <= most_cpu and declared.memory_request <= most_memory


def _refined(derived: Resources, declared: Resources) -> Resources:
    return replace(
        derived,
        cpu_request=declared.cpu_request or derived.cpu_request,
        cpu_limit=derived.cpu_limit or declared.cpu_limit,
        memory_request=declared.memory_request or derived.memory_request,
    )
