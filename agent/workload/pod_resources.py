"""A pod spec's containers and resources, defaulted and added up as Kubernetes does."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from agent.documents.node import Node
from agent.text import did_you_mean, quoted
from agent.workload.gpu_names import is_gpu_resource
from agent.workload.model import Qos, Resources
from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu

_COMPUTE = ("cpu", "memory")
_HUGEPAGES = "hugepages-"

_Amounts = Counter[str]


class _Needs(NamedTuple):
    requests: _Amounts
    limits: _Amounts

    @property
    def resources(self) -> Resources:
        pages = [(name, limit) for name, limit in self.limits.items() if name not in _COMPUTE and limit]
        return Resources(
            cpu_request=self.requests["cpu"],
            cpu_limit=self.limits["cpu"],
            memory_request=self.requests["memory"],
            memory_limit=self.limits["memory"],
            hugepages=tuple(
                sorted((parse_bytes(name.removeprefix(_HUGEPAGES)), limit) for name, limit in pages)
            ),
        )


class _Member(NamedTuple):
    name: str
    needs: _Needs
    stays: bool
    has_gpu: bool


class PodShape(NamedTuple):
    qos: Qos
    total: Resources
    init: dict[str, Resources]
    """The containers that run to their end, one by one."""
    containers: dict[str, Resources]
    """Those that run side by side, sidecars first."""
    guaranteed: frozenset[str] | None = None
    """With pod-level resources, the containers whose own requests equal their own limits."""
    gpu_holders: frozenset[str] = frozenset()


def read_resources(node: Node) -> Resources:
    """Read one container's `resources`."""
    return _read_needs(node).resources


def read_shape(spec: Node) -> PodShape:
    members = _read_members(spec)
    written = _read_as_written(spec.at("resources"))
    own = _pod_level(written, members)
    if _has_compute(own):
        qos = _qos([own])
        guaranteed = frozenset(member.name for member in members if _qos([member.needs]) is Qos.GUARANTEED)
    else:
        qos, guaranteed = _qos([member.needs for member in members]), None
    resources = {member.name: _under(member.needs, own).resources for member in members}
    return PodShape(
        qos=qos,
        total=_total(members, written, _read_amounts(spec.at("overhead"))).resources,
        init={member.name: resources[member.name] for member in members if not member.stays},
        containers={member.name: resources[member.name] for member in members if member.stays},
        guaranteed=guaranteed,
        gpu_holders=frozenset(member.name for member in members if member.has_gpu),
    )


def is_known_resource(name: str) -> bool:
    return name in (*_COMPUTE, "ephemeral-storage") or name.startswith(_HUGEPAGES) or "/" in name


def pod_requests(
    containers: Iterable[tuple[_Amounts, bool]],
    *,
    own_requests: Mapping[str, int],
    own_limits: Mapping[str, int],
    overhead: _Amounts,
) -> _Amounts:
    """Return what a whole pod requests, by resource name.

    `containers` has, in the order of their start, each one's requests and whether it keeps running.
    `own_requests` and `own_limits` are the pod-level resources, as they were written.
    """
    summed = _peak(containers)
    # A missing pod-level request is the limit. Only for CPU and memory does the containers' sum come first.
    defaults = {name: limit for name, limit in own_limits.items() if not (name in _COMPUTE and summed[name])}
    return Counter({**summed, **defaults, **own_requests}) + overhead


def _read_members(spec: Node) -> list[_Member]:
    if not spec.at("containers").items():
        raise spec.at("containers").error("a pod needs at least one container")
    members: dict[str, _Member] = {}
    for group in ("initContainers", "containers"):
        for item in spec.at(group).items():
            name = item.at("name").text_or("")
            if not name:
                raise item.error("a container needs a name")
            if name in members:
                raise item.at("name").error(f"two containers are named {quoted(name)}")
            stays = group == "containers" or item.at("restartPolicy").text() == "Always"
            resources = item.at("resources")
            members[name] = _Member(name, _read_needs(resources), stays, _asks_for_gpu(resources))
    return list(members.values())


def _asks_for_gpu(resources: Node) -> bool:
    amounts = resources.at("requests").entries() | resources.at("limits").entries()
    return any(is_gpu_resource(name) and _spelling(amount) != "0" for name, amount in amounts.items())


def _read_needs(node: Node) -> _Needs:
    """Read a container's resources. A missing request is the limit."""
    requests, limits = _read_as_written(node)
    return _Needs(Counter({**limits, **requests}), limits)


def _read_as_written(node: Node) -> _Needs:
    node.fields(("requests", "limits", "claims"))
    requests, limits = _read_amounts(node.at("requests")), _read_amounts(node.at("limits"))
    for name, request in requests.items():
        if request > limits[name] > 0:
            typed, limit = node.at("requests", name), node.at("limits", name)
            raise typed.error(f"the {name} request, {typed.text()}, is above its limit, {limit.text()}")
    return _Needs(requests, limits)


def _read_amounts(node: Node) -> _Amounts:
    amounts: _Amounts = Counter()
    for name, child in node.entries().items():
        if not is_known_resource(name):
            raise child.key_error(f"unknown resource {quoted(name)}{did_you_mean(name, _COMPUTE)}")
        if name.startswith(_HUGEPAGES):
            _quantity(parse_bytes, name.removeprefix(_HUGEPAGES), child)
        elif name not in _COMPUTE:
            continue
        amounts[name] = _quantity(parse_cpu if name == "cpu" else parse_bytes, _spelling(child), child)
    return amounts


def _spelling(node: Node) -> str:
    """Unquoted, a quantity may be any YAML number, such as 1_000_000; null is zero."""
    if node.is_null:
        return "0"
    return str(node.number()) if node.is_number and "." not in node.text() else node.text()


def _quantity(parse: Callable[[str], int], text: str, node: Node) -> int:
    try:
        return parse(text)
    except QuantityError as error:
        raise node.error(f"{node.label}: {error}") from None


def _has_compute(needs: _Needs) -> bool:
    return any(needs.requests[name] or needs.limits[name] for name in _COMPUTE)


def _pod_level(written: _Needs, members: list[_Member]) -> _Needs:
    """The API server fills in the missing pod-level requests, but only if the pod has a pod-level limit."""
    if not written.limits:
        return written
    return _Needs(_requests(members, written, overhead=Counter()), written.limits)


def _under(needs: _Needs, pod: _Needs) -> _Needs:
    """The kubelet gives a container without a limit that of its pod."""
    if not pod.limits:
        return needs
    inherited = {name: limit for name, limit in pod.limits.items() if not needs.limits[name]}
    return _Needs(needs.requests, Counter({**needs.limits, **inherited}))


def _qos(all_needs: list[_Needs]) -> Qos:
    if not any(map(_has_compute, all_needs)):
        return Qos.BEST_EFFORT
    exact = (0 < needs.limits[name] == needs.requests[name] for needs in all_needs for name in _COMPUTE)
    return Qos.GUARANTEED if all(exact) else Qos.BURSTABLE


def _peak(containers: Iterable[tuple[_Amounts, bool]]) -> _Amounts:
    """Return the most that is ever needed at once: an init container runs beside the sidecars before it."""
    running: _Amounts = Counter()
    peak: _Amounts = Counter()
    for amounts, stays in containers:
        together = running + amounts
        peak |= together
        if stays:
            running = together
    return peak


def _requests(members: list[_Member], own: _Needs, overhead: _Amounts) -> _Amounts:
    containers = ((member.needs.requests, member.stays) for member in members)
    return pod_requests(containers, own_requests=own.requests, own_limits=own.limits, overhead=overhead)


def _total(members: list[_Member], own: _Needs, overhead: _Amounts) -> _Needs:
    limits = _peak((member.needs.limits, member.stays) for member in members)
    for name in _COMPUTE:
        if not all(member.needs.limits[name] for member in members):
            limits[name] = 0
    limits = Counter({**limits, **own.limits})
    # The overhead raises a limit, but does not make one.
    limits += Counter({name: overhead[name] for name in +limits})
    return _Needs(_requests(members, own, overhead), limits)
