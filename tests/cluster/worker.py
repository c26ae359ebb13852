"""One node of the cluster: its Node object, a stand-in kubelet and runtime, and a real agent."""

import asyncio

import msgspec

from agent.kube.node_placement import NodePlacement
from tests.cluster.api import path_of, uid_of
from tests.cluster.kubelet import Kubelet
from tests.cluster.manifests import HOSTNAME, ZONE
from tests.cluster.pods import size_of
from tests.conformance.node import Node
from tests.lab.host import spawn
from tests.support.runtime import FakeRuntime
from topology.cpuset import members
from topology.machine import Level
from topology.synthetic import synthetic_machine

RESERVED = {0}
"""The agent's default."""
AGENT_LABEL = ("app.kubernetes.io/component", "agent")
_CHANGED_BY_TESTS = {"policies", "preemption", "zones"}


class Worker:
    def __init__(self, spec, plane, client, settings):
        machine = synthetic_machine(spec.machine)
        self.name = name = spec.name
        self.zone = spec.zone
        self.cpu_count = machine.cpus.bit_count()
        self.numa_nodes = [set(members(zone.cpus)) for zone in machine.zones[Level.NUMA]]
        self.files = Node(plane.state / name, machine)
        self.runtime = FakeRuntime(self.files.nri_socket, cgroup_root=self.files.cgroup_root)
        self.kubelet = Kubelet(name, client, self.runtime)
        self._plane = plane
        self._client = client
        self._settings = settings
        self._extra_settings = None
        self._agent = None

    async def join(self):
        self.configure()
        await self.runtime.listen()
        capacity = {"cpu": str(self.cpu_count), "memory": "256Gi", "pods": "110"}
        labels = {HOSTNAME: self.name, ZONE: self.zone, "kubernetes.io/os": "linux"}
        status = {
            "capacity": capacity,
            "allocatable": capacity | {"cpu": str(self.cpu_count - len(RESERVED))},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": self.name, "labels": labels}
        node = await self._client.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        )
        # Every Node begins with the taint not-ready, and the controller that would lift it does not run.
        await self._client.request("PATCH", path_of(node), {"spec": {"taints": None}})
        await self.start_agent()

    async def leave(self):
        if self._agent:
            self._agent.kill()
            self._agent.wait()
        await self.runtime.shut_down()

    def configure(self, **settings):
        """These go on top of the chart's."""
        if settings != self._extra_settings:
            self._extra_settings = settings
            self.files.configure(**self._settings | settings)

    async def start_agent(self):
        """It runs as the DaemonSet's pod, with that pod's token."""
        pod, kubeconfig = await self.agent_pod(), self.files.home / "kubeconfig"
        token = await self._client.token(pod["metadata"]["namespace"], pod["spec"]["serviceAccountName"], pod)
        kubeconfig.write_text(self._plane.kubeconfig("agent", token))
        command = self.files.nearfar("--kubeconfig", kubeconfig)
        self._agent = spawn(*command, log=self.files.log, NODE_NAME=self.name, POD_UID=uid_of(pod))
        await self.runtime.synchronized()
        await self.kubelet.set_ready(pod, True)

    async def kill_agent(self):
        self._agent.kill()
        self._agent.wait()
        await self.runtime.disconnected()
        await self.kubelet.set_ready(await self.agent_pod(), False)

    async def stop_agent(self):
        """As a rollout does. The DaemonSet makes a new pod, which is not ready until `start_agent`."""
        pod = await self.agent_pod()
        self._agent.terminate()
        await asyncio.to_thread(self._agent.wait)
        await self.runtime.disconnected()
        await self._client.delete(pod)
        await self._client.until(
            lambda: uid_of(pod) not in self._client.pods.items, "the agent's pod is gone"
        )

    def has_agent(self):
        return self._agent.poll() is None

    async def agent_pod(self):
        def running():
            agents = (x for x in self.kubelet.pods() if AGENT_LABEL in x["metadata"]["labels"].items())
            return next(filter(self.kubelet.cpus, agents), None)

        return await self._client.until(running, f"the agent's pod runs on {self.name}")

    def placement(self):
        return next((x for x in self._client.placements if x["metadata"]["name"] == self.name), None)

    def published_settings(self):
        """Those that differ from the defaults."""
        return msgspec.json.decode(msgspec.convert(self.placement(), NodePlacement).contents().settings)

    def has_published_settings(self):
        """Whether those that tests change are published as they are configured."""
        return self.published_settings().keys() & _CHANGED_BY_TESTS == self._extra_settings.keys()

    def listed(self):
        """The uids in its NodePlacement."""
        return set((self.placement() or {}).get("pods") or ())

    def is_published(self):
        """Whether it lists the pods that run here, and no others but bound ones for which it holds room."""
        bound = self.kubelet.pods()
        running = {uid_of(x) for x in bound if self.kubelet.has_started(x)}
        return bool(self.placement()) and running <= self.listed() <= set(map(uid_of, bound))

    def largest_hole(self):
        """The most CPUs that one more pod could have in one NUMA node."""
        exclusive = (x for x in self.kubelet.pods() if size_of(x))
        held = RESERVED.union(*(cpus for x in exclusive for cpus in self.kubelet.cpus(x)))
        # The scheduler also counts the request of the agent's own pod.
        return min(max(len(numa - held) for numa in self.numa_nodes), self.cpu_count - len(held) - 1)
