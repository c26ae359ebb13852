"""Hands a machine's GPUs to the containers that request them, as the kubelet and a device plugin would."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from agent.devices.found import Sighting
from agent.documents.node import Node
from agent.rules.model import HintSource
from agent.workload.gpu_names import is_gpu_resource, is_whole_gpu
from agent.workload.quantity import QuantityError, parse_cpu
from topology.machine import Device, Machine
from topology.pci import is_screen

_AMOUNT_OF_A_SHARE = re.compile("mem|core|tiles|milli|ratio|percent", re.IGNORECASE)
_VENDORS = {"nvidia.com": "10de", "amd.com": "1002", "intel.com": "8086"}


class GpuRequest(NamedTuple):
    resource: str
    amount: int
    whole: bool
    """False for parts of a GPU, which several containers may share."""
    line: int


class DeviceRequests(NamedTuple):
    gpus: dict[str, GpuRequest]
    """By container."""
    others: dict[str, int]
    """The line of each other extended resource, and of ResourceClaims."""


def read_device_requests(spec: Node) -> DeviceRequests:
    found = DeviceRequests({}, {})
    for container in spec.at("initContainers").items() + spec.at("containers").items():
        resources = container.at("resources")
        amounts = resources.at("requests").entries() | resources.at("limits").entries()
        extended = {name: node for name, node in amounts.items() if "/" in name and not node.is_null}
        of_gpus = {name for name in extended if is_gpu_resource(name)}
        found.others.update({name: node.key_line for name, node in extended.items() if name not in of_gpus})
        if resources.at("claims").items():
            found.others["resource claims"] = resources.at("claims").key_line
        if request := _gpu_request({name: extended[name] for name in sorted(of_gpus)}):
            found.gpus[container.at("name").text()] = request
    return found


def _gpu_request(amounts: Mapping[str, Node]) -> GpuRequest | None:
    """A container that also says how much memory or compute it wants shares its GPUs."""
    sizes = [name for name in amounts if _AMOUNT_OF_A_SHARE.search(name.partition("/")[2])]
    for name, node in amounts.items():
        if name not in sizes and (count := _count(node)):
            return GpuRequest(name, count, is_whole_gpu(name) and not sizes, node.key_line)
    return next((GpuRequest(name, 1, False, amounts[name].key_line) for name in sizes), None)


def _count(node: Node) -> int:
    try:
        count, rest = divmod(parse_cpu(node.text()), 1000)
    except QuantityError:
        raise node.must_be("a whole number") from None
    if rest:
        raise node.must_be("a whole number")
    return count


class TooFewGpus(Exception):
    def __init__(self, request: GpuRequest, free: int, total: int) -> None:
        supply = f"the machine has {total}" if total else "the machine shows none"
        supply += f", with {free} free" * (free < total)
        asked = f"{request.amount} {request.resource}"
        super().__init__(f"a container requests {asked} and {supply}, so a kubelet would not admit the pod")
        self.request = request


class GpuPool:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._gpus = [x for x in machine.devices if x.kind == "gpu" and not is_screen(x)]
        self._taken: set[Device] = set()
        self._shares: Counter[Device] = Counter()

    def allocate(self, requests: Mapping[str, GpuRequest], init: Collection[str]) -> dict[str, list[Device]]:
        """Return each container's GPUs, or raise TooFewGpus and take none.

        The containers in `init` end before the others start, so they use the same GPUs again.
        """
        taken, shares = set(self._taken), self._shares.copy()
        given: dict[str, list[Device]] = {}
        for name in sorted(requests, key=lambda name: name in init):
            request = requests[name]
            fitting = self._of_vendor(request.resource)
            own = dict.fromkeys(gpu for gpus in given.values() for gpu in gpus if gpu in fitting)
            chosen = list(own)[: request.amount] if name in init else []
            missing = request.amount - len(chosen)
            free = [gpu for gpu in fitting if gpu not in taken and not (request.whole and shares[gpu])]
            if missing and len(free) < (missing if request.whole else 1):
                raise TooFewGpus(request, len(free), len(fitting))
            if missing and request.whole:
                chosen += self._nearest(free, missing, list(own))
                taken.update(chosen)
            elif missing:
                least_used = sorted(free, key=shares.__getitem__)[:missing]
                shares.update(least_used)
                chosen += least_used
            given[name] = list(dict.fromkeys(chosen))
        self._taken, self._shares = taken, shares
        return given

    def count(self, resource: str) -> int:
        return len(self._of_vendor(resource))

    def _of_vendor(self, resource: str) -> list[Device]:
        domain = resource.partition("/")[0].removeprefix("gpu.")
        wanted = _VENDORS.get(domain)
        fitting = [gpu for gpu in self._gpus if wanted is None or gpu.vendor in (wanted, None)]
        # Where vendors are not recorded, NVIDIA's device files still tell its GPUs from a console chip.
        named = [gpu for gpu in fitting if any(name.startswith("/dev/nvidia") for name in gpu.names)]
        return named if named and not all(gpu.vendor for gpu in fitting) else fitting

    def _nearest(self, free: list[Device], count: int, own: Sequence[Device]) -> list[Device]:
        """Return the GPUs nearest to each other and to the pod's, leaving the largest groups whole."""
        left = Counter(gpu.node for gpu in free)

        def cost(group: list[Device]) -> tuple[int, int]:
            nodes = Counter(gpu.node for gpu in (*group, *own))
            apart = sum(
                self._distance(one, other) * nodes[one] * nodes[other] for one in nodes for other in nodes
            )
            return apart, sum(left[node] for node in {gpu.node for gpu in group})

        def around(node: int | None) -> list[Device]:
            return sorted(free, key=lambda gpu: (self._distance(node, gpu.node), -left[gpu.node]))[:count]

        return min(map(around, left), key=cost)

    def _distance(self, one: int | None, other: int | None) -> int:
        if one == other:
            return 0
        node = self._machine.nodes.get(one) if one is not None else None
        # Firmware that gives no distances mostly numbers a socket's nodes in a row.
        return node.distances.get(other, 20 + abs(node.id - other)) if node and other is not None else 255


def sightings_of(resource: str, gpus: Sequence[Device]) -> Iterator[Sighting]:
    """Yield what the agent would see on a node: each GPU's device file, and the kubelet's allocation."""
    listed = (resource, f"podresourceapi:{resource}")
    for gpu in gpus:
        name = gpu.names[0] if gpu.names else gpu.address
        yield Sighting(name, HintSource.DEVICES, frozenset([gpu.address]), paths=listed)
    addresses = frozenset(gpu.address for gpu in gpus)
    yield Sighting(resource, HintSource.POD_RESOURCES, addresses, paths=listed)
