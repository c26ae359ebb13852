"""Six nodes under a real control plane: what the tests do to them, and what they read from the runtimes."""

import asyncio
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from tests.cluster import chart, manifests
from tests.cluster.api import Client, uid_of
from tests.cluster.manifests import HIGH, NAMESPACE
from tests.cluster.worker import CPUS, NUMA_NODES, RESERVED, Worker
from tests.lab.host import eventually
from tests.lab.kubernetes.control_plane import ControlPlane
from tests.lab.kubernetes.workloads import priority_class
from topology.cpuset import format_list, mask_of

NODES = [f"node-{number}" for number in range(1, 7)]
_CONTROLLERS = "daemonset,deployment,disruption,replicaset,serviceaccount"
_PROBE = manifests.pod("probe", 1)
_WORKLOADS = (
    "/apis/apps/v1/namespaces/{}/deployments",
    "/apis/apps/v1/namespaces/{}/replicasets",
    "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
    "/api/v1/namespaces/{}/pods",
)


@asynccontextmanager
async def running_cluster():
    async with AsyncExitStack() as stack:
        plane = ControlPlane(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearfar-"))))
        stack.callback(plane.stop)
        plane.start(_CONTROLLERS)
        chart.install(plane)
        eventually(lambda: plane.get("serviceaccount", "default"))
        client = await stack.enter_async_context(Client(plane.state / "admin"))
        settings = await chart.config_file(client, "nearfar")
        # That path is the pod's.
        settings.pop("devices", None)
        cluster = Cluster(plane, client, settings)
        stack.callback(cluster.scheduler.kill_extender)
        for worker in cluster.workers.values():
            stack.push_async_callback(worker.leave)
        try:
            await client.create(priority_class(HIGH, 1000))
            await asyncio.gather(cluster.scheduler.start(), *(x.join() for x in cluster.workers.values()))
            await cluster.published()
        except Exception as error:
            error.add_note(cluster.diagnosis())
            raise
        yield cluster


def node_of(pod):
    return pod["spec"].get("nodeName")


def size_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"]["cpu"])


def why_unscheduled(pod):
    conditions = pod["status"].get("conditions", ())
    return next(
        (x["message"] for x in conditions if (x["type"], x["status"]) == ("PodScheduled", "False")), ""
    )


class Cluster:
    def __init__(self, plane, client, settings):
        self.plane = plane
        self.client = client
        self.until = client.until
        self.scheduler = chart.Scheduler(plane, client)
        self.workers = {name: Worker(name, plane, client, settings) for name in NODES}
        self.turned_down = {}
        """For each pod that found no node at first, by name, the scheduler's message."""
        client.pods.listeners.append(self._note_if_turned_down)

    def pods(self, app=None):
        ours = (x for x in self.client.pods if x["metadata"]["namespace"] == NAMESPACE)
        return [x for x in ours if app in (None, x["metadata"]["labels"]["app"])]

    def latest(self, pod):
        """None once it is gone."""
        return self.client.pods.items.get(uid_of(pod))

    def cpus(self, pod):
        """What the runtime has given its container. Empty unless that runs."""
        return set().union(*(cpus for x in self.workers.values() for cpus in x.kubelet.cpus(pod)))

    def runs(self, pod):
        return (self.latest(pod) or pod)["status"]["phase"] == "Running"

    def refusals(self):
        return [refusal for x in self.workers.values() for refusal in x.kubelet.refusals]

    def stranded(self):
        return {x.pod: x.reason for x in self.refusals() if x.is_lasting}

    def largest_hole(self):
        """The most CPUs that one more pod could have, in any one NUMA node of the cluster."""
        held = {name: set(RESERVED) for name in NODES}
        for pod in filter(node_of, self.pods()):
            held[node_of(pod)] |= self.cpus(pod)
        # The scheduler also counts the request of the agent's own pod.
        return max(min(len(numa - x), CPUS - len(x) - 1) for numa in NUMA_NODES for x in held.values())

    def misplaced(self, *, within_numa=True):
        """The running pods that lack their own CPUs, or have them in several NUMA nodes."""
        running = [(x, cpus) for x in self.pods() if (cpus := self.cpus(x))]
        return {
            pod["metadata"]["name"]: sorted(cpus)
            for pod, cpus in running
            if len(cpus) != size_of(pod)
            or (within_numa and not any(cpus <= numa for numa in NUMA_NODES))
            or any(cpus & theirs for x, theirs in running if x is not pod and node_of(x) == node_of(pod))
        }

    async def create(self, pod):
        created = await self.client.create(pod)
        return await self.until(lambda: self.latest(created), f"{pod['metadata']['name']} is seen")

    async def running(self, *pods):
        names = ", ".join(x["metadata"]["name"] for x in pods)
        await self.until(lambda: all(map(self.runs, pods)), f"these run: {names}")
        return [self.latest(x) for x in pods]

    async def run(self, *pods):
        return await self.running(*await asyncio.gather(*map(self.create, pods)))

    async def tried(self, *pods):
        """Wait until each pod runs, was refused, or has no node."""

        def is_tried(pod):
            return pod["status"].get("containerStatuses") if node_of(pod) else why_unscheduled(pod)

        await self.until(lambda: all(is_tried(self.latest(x)) for x in pods), "the pods were tried")

    async def settled(self, count):
        """Wait until there are this many pods, and all run but those for which no NUMA node has room."""

        def is_settled():
            pods = self.pods()
            waiting = [x for x in pods if not self.runs(x)]
            if len(pods) != count or any(node_of(x) or not why_unscheduled(x) for x in waiting):
                return False
            return not waiting or min(map(size_of, waiting)) > self.largest_hole()

        await self.until(lambda: self.stranded() or is_settled(), "every pod runs that has room")
        assert not self.stranded()

    async def unschedulable(self, pod, reason, times=1):
        """Wait for FailedScheduling Events that give this reason."""

        async def is_told():
            assert not node_of(self.latest(pod)), "it was bound"
            return sum(reason in x for x in await self.client.events(pod, "FailedScheduling")) >= times

        await self.until(is_told, f"the scheduler says of {pod['metadata']['name']}: {reason}")

    async def delete(self, *pods):
        await asyncio.gather(*map(self.client.delete, pods))
        await self.until(lambda: not any(map(self.latest, pods)), "the deleted pods are gone")

    async def shut_out(self, name, node):
        """Return a pod that waits for a tainted node, and that the scheduler will not try again by itself."""
        await self.taint(node)
        pod = await self.create(manifests.pod(name, 4, node=node))
        # The scheduler's own write to the pod's status causes a second try.
        await self.unschedulable(pod, "closed", times=2)
        return pod

    async def taint(self, node):
        """Through the agent's configuration, so that nothing changes in the cluster but its NodePlacement."""
        taints = [{"key": "closed", "effect": "NoSchedule"}]
        self.workers[node].configure(zones=[{"zone": f"socket/{x}", "taints": taints} for x in (0, 1)])
        await self.scheduler.until_extender(_PROBE, node, passes=False)

    async def published(self):
        await self.until(
            lambda: all(x.is_published() for x in self.workers.values()), "every node is published"
        )

    async def clear(self):
        async def is_empty():
            # A controller may make one more before it learns that its own object has gone.
            folders = [x.format(NAMESPACE) for x in _WORKLOADS]
            return not any([(await self.client.request("DELETE", x))["items"] for x in folders])

        await self.until(is_empty, "the workloads are deleted")
        await self.until(lambda: not self.pods(), "the pods are gone")
        self.turned_down.clear()
        for worker in self.workers.values():
            worker.kubelet.refusals.clear()
            worker.configure()
            await self.until(worker.has_default_rules, f"{worker.name} has published its defaults")
            await self.scheduler.until_extender(_PROBE, worker.name, passes=True)

    def diagnosis(self):
        lines = [
            f"{x['metadata']['name']} {node_of(x)} {format_list(mask_of(self.cpus(x)))} {why_unscheduled(x)}"
            for x in self.client.pods
        ]
        lines += map(str, self.refusals()[-20:])
        for log in sorted(self.plane.state.glob("**/*.log")):
            lines += [f"-- {log.relative_to(self.plane.state)}", *log.read_text().splitlines()[-12:]]
        return "\n".join(line[:600] for line in lines)

    def _note_if_turned_down(self, pod):
        if reason := why_unscheduled(pod):
            self.turned_down.setdefault(pod["metadata"]["name"], reason)
