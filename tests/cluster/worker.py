"""One node of the cluster: its Node object, a stand-in kubelet and runtime, and a real agent."""

import msgspec

from agent.kube.node_placement import NodePlacement
from tests.cluster.api import path_of, uid_of
from tests.cluster.kubelet import Kubelet
from tests.conformance.node import Node
from tests.lab.host import spawn
from tests.support.runtime import FakeRuntime
from topology.cpuset import members
from topology.machine import Level
from topology.synthetic import synthetic_machine

MACHINE = synthetic_machine("sockets=2,nodes=2,cores=8,threads=2,memory=64Gi")
CPUS = MACHINE.cpus.bit_count()
NUMA_NODES = [set(members(zone.cpus)) for zone in MACHINE.zones[Level.NUMA]]
RESERVED = {0}
"""The agent's default."""
AGENT_LABEL = ("app.kubernetes.io/component", "agent")


class Worker:
    def __init__(self, name, plane, client, settings):
        self.name = name
        self.files = Node(plane.state / name, MACHINE)
        self.runtime = FakeRuntime(self.files.nri_socket, cgroup_root=self.files.cgroup_root)
        self.kubelet = Kubelet(name, client, self.runtime)
        self._plane = plane
        self._client = client
        self._settings = settings
        self._agent = None

    async def join(self):
        self.configure()
        await self.runtime.listen()
        capacity = {"cpu": str(CPUS), "memory": "256Gi", "pods": "110"}
        labels = {"kubernetes.io/hostname": self.name, "kubernetes.io/os": "linux"}
        status = {
            "capacity": capacity,
            "allocatable": capacity | {"cpu": str(CPUS - len(RESERVED))},
            "conditions": [{"type": "Ready", "status": "True"}],
        }
        metadata = {"name": self.name, "labels": labels}
        node = await self._client.create(
            {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}
        )
        # Every Node begins with the taint not-ready, and the controller that would lift it does not run.
        await self._client.request("PATCH", path_of(node), {"spec": {"taints": None}})
        await self._client.until(self._agent_pod, f"the agent's pod runs on {self.name}")
        await self.start_agent()

    async def leave(self):
        if self._agent:
            self._agent.kill()
            self._agent.wait()
        await self.runtime.shut_down()

    def configure(self, **settings):
        """These go on top of the chart's."""
        self.files.configure(**self._settings | settings)

    async def start_agent(self):
        """It runs as the DaemonSet's pod, with that pod's token."""
        pod, kubeconfig = self._agent_pod(), self.files.home / "kubeconfig"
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
        await self.kubelet.set_ready(self._agent_pod(), False)

    def placement(self):
        return next((x for x in self._client.placements if x["metadata"]["name"] == self.name), None)

    def published_settings(self):
        """Those that differ from the defaults."""
        return msgspec.json.decode(msgspec.convert(self.placement(), NodePlacement).contents().settings)

    def has_default_rules(self):
        return not self.published_settings().keys() & {"preemption", "zones"}

    def is_published(self):
        """Whether its NodePlacement lists exactly the pods that run here."""
        running = {self.runtime.pods[x.pod_sandbox_id].uid for x in self.runtime.containers.values()}
        return (placement := self.placement()) and set(placement["pods"]) == running

    def _agent_pod(self):
        agents = (x for x in self._client.pods if AGENT_LABEL in x["metadata"].get("labels", {}).items())
        return next((x for x in agents if self.kubelet.cpus(x)), None)
