"""A simulated node: a runtime that keeps specs and makes cgroups, a kernel, and an agent that can die."""

import asyncio
import random

from agent.config.model import Settings
from cgroups.paths import locate
from nri_proto.dispatch import Dispatcher
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Refusal, RuntimeInfo
from tests.simulation.kernel import Kernel, MemoryStore
from tests.simulation.process import PodInfoSource, Process


def parts_of(container):
    return locate(container.linux.cgroups_path)


def quota_text(resources):
    return f"{resources.cpu.quota.value or 'max'} 100000"


def spec_files(container):
    """Return what the runtime has stored for each of its cgroup's files."""
    resources = container.linux.resources
    cpu = resources.cpu
    return {"cpuset.cpus": cpu.cpus, "cpuset.mems": cpu.mems, "cpu.max": quota_text(resources)}


class Node:
    def __init__(self, machine, settings=None, seed=0):
        self.random = random.Random(seed)
        self.settings = settings or Settings()
        self.kernel = Kernel(machine)
        self.host = None
        self.store = MemoryStore()
        self.pod_infos = PodInfoSource()
        self.pods = {}
        self.lenders = set()
        """The uids of the pods that ask to lend their CPUs."""
        self.containers = {}
        """Those created or running, by id, with their stored resources."""
        self.created_at = {}
        self.agent = None
        self.events = 0
        self.updates = []
        self.low_nodes = set()
        self.stall = lambda queue: 0
        self.stalled = []
        """The cgroups that have a stalled write under way."""
        self.update_fails = lambda container: False
        self.lose_next_reply = False
        self.skip_next_event = False
        self._dispatcher = None

    @property
    def connected(self):
        return self._dispatcher is not None

    def available_memory(self, nodes):
        return {node: 0 if node in self.low_nodes else self.kernel.machine.nodes[node].size for node in nodes}

    def cpus(self, container):
        return self.kernel.cpus(parts_of(container))

    def files(self, container):
        return self.kernel.cgroups[parts_of(container)]

    def pod_files(self, pod):
        return self.kernel.cgroups[locate(pod.linux.cgroup_parent)]

    def has_cgroup(self, container):
        return parts_of(container) in self.kernel.cgroups

    def launch_agent(self):
        self.agent = self.agent or Process(self)

    async def connect(self):
        self.launch_agent()
        self._dispatcher = Dispatcher(self.agent.plugin)
        self.agent.plugin.connected(RuntimeInfo("containerd", "2.3.4"))
        request = api.SynchronizeRequest(pods=self.pods.values(), containers=self.containers.values())
        self._apply(api.SynchronizeResponse.FromString(await self._call("Synchronize", request)).update)

    def disconnect(self):
        if self.connected:
            self._dispatcher = None
            self.agent.plugin.disconnected("dropped")

    def kill(self):
        if self.agent:
            self.agent.clock.killed = True
        self.agent = self._dispatcher = self.kernel.events = None
        self.stalled.clear()
        self.kernel.failing.clear()

    def reconfigure(self, machine=None, settings=None):
        self.kernel.machine, self.settings = machine or self.kernel.machine, settings or self.settings
        if self.agent:
            self.agent.controller.reconfigure(self.kernel.machine, self.settings)

    async def send(self, method, pod, container=None, resources=None):
        return await self._call(method, api.EventRequest(pod=pod, container=container, resources=resources))

    async def _call(self, method, request):
        skipped, self.skip_next_event = self.skip_next_event, False
        if skipped or not self.connected:
            return b""
        self.events += 1
        plugin, loop = self.agent.plugin, asyncio.get_running_loop()
        began = loop.time()
        try:
            answer = await self._dispatcher.call(method, request.SerializeToString())
        except Refusal:
            plugin.replied(method, 0.0)
            raise
        waited = loop.time() - began
        limit = {
            "StartContainer": self.settings.start_wait_seconds,
            "CreateContainer": 0.05,
            "UpdateContainer": 0.05,
            "Synchronize": 1.5,
        }
        assert waited <= limit.get(method, 0) + 0.005, f"{method} waited {waited:.3f} s"
        if self.lose_next_reply:
            self.lose_next_reply, answer = False, b""
            plugin.faulted(method, TimeoutError())
        plugin.replied(method, waited)
        return answer

    def add_pod(self, pod):
        if pod.id not in self.pods:
            self.pods[pod.id] = pod
            self.kernel.cgroups[locate(pod.linux.cgroup_parent)] = {
                "cpu.max": quota_text(pod.linux.pod_resources)
            }

    async def create(self, pod, container):
        """Raises Refusal."""
        self.add_pod(pod)
        response = api.CreateContainerResponse.FromString(await self.send("CreateContainer", pod, container))
        container.linux.resources.MergeFrom(response.adjust.linux.resources)
        self._apply(response.update)
        container.state = api.CONTAINER_CREATED
        self.created_at[container.id] = asyncio.get_running_loop().time()
        self.containers[container.id] = container
        return container

    async def begin_start(self, container):
        pod = self.pods[container.pod_sandbox_id]
        if not pod.runtime_handler:
            self.kernel.cgroups[parts_of(container)] = {
                "cpuset.cpus": "",
                "cpuset.mems": "",
                "memory.current": "1",
            }
            self._write_spec(container)
        await self.send("StartContainer", pod, container)

    async def finish_start(self, container):
        container.state = api.CONTAINER_RUNNING
        await self.send("PostStartContainer", self.pods[container.pod_sandbox_id], container)

    async def start(self, container):
        await self.begin_start(container)
        await self.finish_start(container)
        return container

    async def launch(self, pod, container):
        return await self.start(await self.create(pod, container))

    async def resize(self, container, resources):
        pod = self.pods[container.pod_sandbox_id]
        response = api.UpdatesResponse.FromString(
            await self.send("UpdateContainer", pod, container, resources)
        )
        container.linux.resources.MergeFrom(resources)
        self._apply(response.update)
        self._write_spec(container)
        await self.send("PostUpdateContainer", pod, container)

    async def fail_resize(self, container, resources, *, partly=False):
        """The runtime applies the updates for others, keeps its old spec, and tells nobody."""
        pod = self.pods[container.pod_sandbox_id]
        updates = api.UpdatesResponse.FromString(
            await self.send("UpdateContainer", pod, container, resources)
        ).update
        self._apply([each for each in updates if each.container_id != container.id])
        if not (partly and self.has_cgroup(container)):
            return
        for update in updates:
            if update.container_id == container.id and update.linux.resources.cpu.cpus:
                self.kernel.overwrite(parts_of(container), "cpuset.cpus", update.linux.resources.cpu.cpus)

    def end(self, container):
        """Its processes exit, and nobody is told yet."""
        container.state = api.CONTAINER_STOPPED
        del self.containers[container.id]
        self.kernel.cgroups.pop(parts_of(container), None)

    async def report_stop(self, pod, container):
        self._apply(api.UpdatesResponse.FromString(await self.send("StopContainer", pod, container)).update)

    async def stop(self, container):
        self.end(container)
        await self.report_stop(self.pods[container.pod_sandbox_id], container)

    async def remove(self, container):
        await self.stop(container)
        await self.send("RemoveContainer", self.pods[container.pod_sandbox_id], container)

    def drop_pod(self, pod):
        del self.pods[pod.id], self.kernel.cgroups[locate(pod.linux.cgroup_parent)]

    def _apply(self, updates):
        assert len({update.container_id for update in updates}) == len(updates), (
            "two updates for one container"
        )
        self.updates += updates
        for update in updates:
            container = self.containers.get(update.container_id)
            if container and not self.update_fails(container):
                container.linux.resources.MergeFrom(update.linux.resources)
                if container.state == api.CONTAINER_RUNNING:
                    self._write_spec(container)

    def _write_spec(self, container):
        if self.has_cgroup(container):
            for name, value in spec_files(container).items():
                if value:
                    self.kernel.overwrite(parts_of(container), name, value)
