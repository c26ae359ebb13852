"""What a workload is played to: nearfar's engine on a virtual clock, or the peer behind the Go driver."""

import contextlib
import itertools
from typing import NamedTuple

from agent.config.model import Settings
from agent.engine.engine import Engine
from agent.engine.outcomes import NoticeKind
from agent.rebalancer.rebalancer import Rebalancer
from agent.rules.compile import compile_pod
from agent.rules.model import HintSource
from agent.workload.model import Container, DeviceHint, Pod, PodInfo, Qos, Resources
from tests.benchmarks.contenders import Peer, bare_node, plugged_in
from tests.benchmarks.quality.model import HUGE_PAGE
from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import CallFailed
from topology.cpuset import format_list, mask_of, parse_list


class Cpuset(NamedTuple):
    cpus: int
    mems: int


class NearfarPlayer:
    def __init__(self, name="nearfar", **settings):
        self.name = name
        self._settings = Settings(**settings)

    def takes(self, hardware):
        return True

    @contextlib.asynccontextmanager
    async def node(self, hardware):
        yield EngineNode(hardware, self._settings)


class EngineNode:
    """It knows each pod's spec, as an agent with an API server does."""

    def __init__(self, hardware, settings):
        self._hardware = hardware
        self._engine = Engine(hardware.machine, settings)
        self._rebalancer = Rebalancer(self._engine)
        self._pods = {}
        self._now = 0.0

    async def create(self, pod, container):
        if pod.name not in self._pods:
            self._pods[pod.name] = _engine_pod(pod)
        hints = tuple(
            DeviceHint(f"/dev/accel{index}", self._hardware.nodes[node], HintSource.DEVICES)
            for index, node in enumerate(container.devices)
        )
        resources = _resources(pod, container)
        made = Container(container.id, container.name, self._pods[pod.name], resources, devices=hints)
        self._engine.create(made, self._now)
        self._engine.start(container.id, self._now)

    async def remove(self, pod):
        del self._pods[pod.name]
        self._engine.remove_pod(pod.name, pod.name)

    def wait(self, seconds):
        self._rebalancer.settle(self._now, until=self._now + seconds)
        self._now += seconds
        # The engine recovers from its own errors, which would pass for poor placement.
        for notice in self._engine.take_notices():
            if notice.kind in (NoticeKind.FAULT, NoticeKind.BAD_ANNOTATION):
                raise RuntimeError(f"{notice.pod}/{notice.name} on {self._hardware.name}: {notice.reason}")

    def cpuset(self, container):
        """With the chosen memory nodes, as if it were bound. All nodes would always be enough."""
        placement = self._engine.state.containers[container.id].placement
        return Cpuset(self._engine.assignment(container.id).cpus, placement.local_mems)


def _resources(pod, container):
    request = container.memory if pod.guaranteed else container.memory // 2
    pages = ((HUGE_PAGE, container.huge_pages),) if container.huge_pages else ()
    return Resources(container.milli, container.milli, request, container.memory, pages)


def _engine_pod(pod):
    qos = Qos.GUARANTEED if pod.guaranteed else Qos.BURSTABLE
    total = Resources(pod.milli, pod.milli, pod.memory, pod.memory)
    info = PodInfo(containers={each.name: _resources(pod, each) for each in pod.containers})
    rules = compile_pod(pod.annotations())
    return Pod(pod.name, pod.name, "default", pod.name, qos, rules, pod.labels, total, info)


class PeerPlayer:
    name = "peer"

    def __init__(self, binary):
        self._peer = Peer(binary)

    def takes(self, hardware):
        """It looks up distances by node id, so the ids must have no gaps."""
        return sorted(hardware.machine.nodes) == list(range(len(hardware.machine.nodes)))

    @contextlib.asynccontextmanager
    async def node(self, hardware):
        async with (
            bare_node(self._peer, hardware.machine) as (node, runtime),
            plugged_in(self._peer.command(node), node, runtime),
        ):
            yield PeerNode(hardware, node.sysfs, runtime)


_DEVICE_MAJOR = 261
# NRI's LinuxResources{devices: [{allow: true, access: "rw"}]}. nearfar's own protos leave that field out,
# and the peer takes no hint from a device that it believes to be read-only.
_DEVICES_ARE_WRITABLE = b"\x3a\x06\x08\x01\x2a\x02rw"


class PeerNode:
    def __init__(self, hardware, sysfs, runtime):
        self._hardware = hardware
        self._sysfs = sysfs
        self._runtime = runtime
        self._pods = {}
        self._containers = {}
        self._minors = itertools.count()

    async def create(self, pod, container):
        if pod.name not in self._pods:
            self._pods[pod.name] = make_pod(
                pod.name,
                qos="Guaranteed" if pod.guaranteed else "Burstable",
                labels=pod.labels,
                annotations=pod.annotations(),
                cpu=pod.milli,
                memory_limit=pod.memory,
            )
        sandbox = self._pods[pod.name]
        made = make_container(
            sandbox,
            container.name,
            cpu=container.milli,
            cpu_limit=container.milli,
            memory_limit=container.memory,
        )
        if container.huge_pages:
            made.linux.resources.hugepage_limits.add(page_size="1GB", limit=container.huge_pages)
        made.linux.resources.MergeFromString(_DEVICES_ARE_WRITABLE)
        for node in container.devices:
            minor = self._add_device(node)
            made.linux.devices.add(path=f"/dev/accel{minor}", type="c", major=_DEVICE_MAJOR, minor=minor)
        with contextlib.suppress(CallFailed):
            self._containers[container.id] = await self._runtime.launch(sandbox, made)

    def _add_device(self, node):
        minor = next(self._minors)
        folder = self._sysfs / f"devices/pci0000:80/accel{minor}"
        link = self._sysfs / f"dev/char/{_DEVICE_MAJOR}:{minor}"
        for directory in (folder, link.parent):
            directory.mkdir(parents=True, exist_ok=True)
        (folder / "numa_node").write_text(f"{node}\n")
        (folder / "local_cpulist").write_text(f"{format_list(self._hardware.nodes[node])}\n")
        link.symlink_to(folder)
        return minor

    async def remove(self, pod):
        await self._runtime.remove_pod(self._pods.pop(pod.name))
        for container in pod.containers:
            self._containers.pop(container.id, None)

    def wait(self, seconds):
        """The peer does nothing between events."""

    def cpuset(self, container):
        """Empty for a container that it refused."""
        if container.id not in self._containers:
            return Cpuset(0, 0)
        cpus, mems = map(parse_list, self._runtime.cpuset(self._containers[container.id]))
        machine = self._hardware.machine
        return Cpuset(cpus or machine.cpus, mems or mask_of(machine.nodes))
