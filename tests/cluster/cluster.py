"""Nodes under a real control plane: what the tests do to them, and what they read from the runtimes."""

import asyncio
import tempfile
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from tests.cluster import chart, manifests
from tests.cluster.api import PATIENCE, Client, name_of, uid_of
from tests.cluster.manifests import NAMESPACE, PRIORITY_CLASSES, TENANT
from tests.cluster.pods import has_rules, is_evicted, is_tried, node_of, size_of, why_unscheduled
from tests.cluster.worker import Worker
from tests.lab.host import eventually
from tests.lab.kubernetes.control_plane import ControlPlane
from tests.lab.kubernetes.workloads import priority_class
from topology.cpuset import format_list, mask_of

_CONTROLLERS = (
    "daemonset,deployment,disruption,replicaset,serviceaccount,statefulset,"
    "persistentvolume-binder,pv-protection,pvc-protection"
)
_JOINING_AT_ONCE = 6
"""So that no agent's start outlasts our patience on a busy host."""
_QUIET_SECONDS = 3
_QUIET_RESOURCES = ("nodeplacements", "pods", "pods/status")
_PROBE = manifests.pod("probe", 1)
_WORKLOADS = (
    f"/apis/apps/v1/namespaces/{NAMESPACE}/deployments",
    f"/apis/apps/v1/namespaces/{NAMESPACE}/replicasets",
    f"/apis/apps/v1/namespaces/{NAMESPACE}/statefulsets",
    f"/apis/apps/v1/namespaces/{NAMESPACE}/controllerrevisions",
    f"/apis/policy/v1/namespaces/{NAMESPACE}/poddisruptionbudgets",
    f"/api/v1/namespaces/{NAMESPACE}/pods",
    f"/api/v1/namespaces/{TENANT}/pods",
    f"/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims",
    "/api/v1/persistentvolumes",
    "/apis/storage.k8s.io/v1/storageclasses",
)


@asynccontextmanager
async def running_cluster(fleet, **plane_options):
    async with AsyncExitStack() as stack:
        state = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearfar-")))
        plane = ControlPlane(state, **plane_options)
        stack.callback(plane.stop)
        plane.start(_CONTROLLERS)
        chart.install(plane)
        plane.kubectl("create", "namespace", TENANT)
        for namespace in (NAMESPACE, TENANT):
            eventually(partial(plane.get, "serviceaccount", "default", f"--namespace={namespace}"))
        client = await stack.enter_async_context(Client(plane.state / "admin"))
        settings = await chart.config_file(client, "nearfar")
        # That path is the pod's.
        settings.pop("devices", None)
        cluster = Cluster(fleet, plane, client, settings)
        stack.callback(cluster.scheduler.kill_extender)
        for worker in cluster.workers.values():
            stack.push_async_callback(worker.leave)
        try:
            await cluster.start()
        except Exception as error:
            error.add_note(cluster.diagnosis())
            raise
        yield cluster


class Cluster:
    def __init__(self, fleet, plane, client, settings):
        self.plane = plane
        self.client = client
        self.until = client.until
        self.scheduler = chart.Scheduler(plane, client)
        self.workers = {x.name: Worker(x, plane, client, settings) for x in fleet}
        self.turned_down = {}
        """For each pod that found no node at first, by name, the scheduler's message."""
        self.evicted = set()
        """The names of the pods that a scheduler has preempted, or that anyone has evicted."""
        client.pods.listeners.append(self._note_fate)

    async def start(self):
        turns = asyncio.Semaphore(_JOINING_AT_ONCE)

        async def join(worker):
            async with turns:
                await worker.join()

        for name, value in PRIORITY_CLASSES.items():
            await self.client.create(priority_class(name, value))
        await asyncio.gather(self.scheduler.start(), *map(join, self.workers.values()))
        await self.published()
        await self.scheduler.until_extender(_PROBE, self.workers, passes=self.workers)

    def pods(self, app=None):
        ours = (x for x in self.client.pods if x["metadata"]["namespace"] in (NAMESPACE, TENANT))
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

    def largest_hole(self, nodes=None):
        return max(self.workers[name].largest_hole() for name in nodes or self.workers)

    def misplaced(self):
        """The running pods that lack their own CPUs, or have rules and CPUs in several NUMA nodes."""
        running = [(x, cpus) for x in self.pods() if size_of(x) and (cpus := self.cpus(x))]
        return {
            name_of(pod): sorted(cpus)
            for pod, cpus in running
            if len(cpus) != size_of(pod)
            or (has_rules(pod) and not any(cpus <= numa for numa in self.workers[node_of(pod)].numa_nodes))
            or any(cpus & theirs for x, theirs in running if x is not pod and node_of(x) == node_of(pod))
        }

    def pause_kubelets(self):
        for worker in self.workers.values():
            worker.kubelet.pause()

    def resume_kubelets(self):
        for worker in self.workers.values():
            worker.kubelet.resume()

    async def create(self, pod):
        created = await self.client.create(pod)
        return await self.until(lambda: self.latest(created), f"{pod['metadata']['name']} is seen")

    async def create_all(self, pods):
        created = await asyncio.gather(*map(self.client.create, pods))
        await self.until(lambda: all(map(self.latest, created)), "the new pods are seen")
        return created

    async def answered(self, *pods):
        """Wait until each pod has a node, or was turned down."""
        await self.until(
            lambda: all(node_of(x) or why_unscheduled(x) for x in map(self.latest, pods)),
            "the scheduler answers",
        )

    async def bound(self, *pods):
        await self.until(lambda: all(node_of(self.latest(x)) for x in pods), "the pods are bound")
        return [self.latest(x) for x in pods]

    async def running(self, *pods):
        names = ", ".join(x["metadata"]["name"] for x in pods)
        await self.until(lambda: all(map(self.runs, pods)), f"these run: {names}")
        return [self.latest(x) for x in pods]

    async def run(self, *pods):
        return await self.running(*await self.create_all(pods))

    async def tried(self, *pods):
        """Wait until each pod runs, was refused, or has no node."""
        await self.until(lambda: all(is_tried(self.latest(x)) for x in pods), "the pods were tried")

    async def settled(self, count, nodes=None):
        """Wait until there are this many pods, and all run but those for which no NUMA node has room."""

        def is_settled():
            pods = self.pods()
            waiting = [x for x in pods if not self.runs(x)]
            if len(pods) != count or any(node_of(x) or not why_unscheduled(x) for x in waiting):
                return False
            return not waiting or min(map(size_of, waiting)) > self.largest_hole(nodes)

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
        await self.scheduler.until_extender(_PROBE, [node], passes=[])

    async def configure(self, settings_by_node):
        for node, settings in settings_by_node.items():
            self.workers[node].configure(**settings)
        for node in settings_by_node:
            await self.until(self.workers[node].has_published_settings, f"{node} has published its settings")

    async def published(self):
        await self.until(
            lambda: all(x.is_published() for x in self.workers.values()), "every node is published"
        )

    async def placement_writes(self):
        return (await self.client.writes())["nodeplacements"]

    async def quiet(self):
        """Wait for some seconds in which nobody calls the extender, or writes a NodePlacement or a pod.

        The scheduler may still have a retry to make, so it cannot be told when these must begin.
        """

        async def activity():
            writes = await self.client.writes()
            return Counter({x: writes[x] for x in _QUIET_RESOURCES}, calls=await self.scheduler.calls())

        await self.published()
        after = await activity()
        for _ in range(PATIENCE // _QUIET_SECONDS):
            await asyncio.sleep(_QUIET_SECONDS)
            before, after = after, await activity()
            if before == after:
                return
        raise AssertionError(f"the cluster never rests: in {_QUIET_SECONDS} s, {dict(after - before)}")

    async def clear(self):
        async def is_empty():
            # A controller may make one more before it learns that its own object has gone.
            replies = [await self.client.request("DELETE", x, {"gracePeriodSeconds": 0}) for x in _WORKLOADS]
            return not any(x["items"] for x in replies)

        def is_idle(worker):
            pods = worker.kubelet.pods()
            return len(pods) == 1 and worker.is_published() and worker.has_published_settings()

        workers = self.workers.values()
        await self.until(is_empty, "the workloads are deleted")
        await self.until(lambda: not self.pods(), "the pods are gone")
        self.resume_kubelets()
        for worker in workers:
            worker.configure()
            if not worker.has_agent():
                await worker.start_agent()
        for worker in workers:
            await self.until(partial(is_idle, worker), f"{worker.name} has published that it is empty")
            worker.kubelet.refusals.clear()
        await self.scheduler.until_extender(_PROBE, self.workers, passes=self.workers)
        self.turned_down.clear()
        self.evicted.clear()

    def diagnosis(self):
        lines = [
            f"{x['metadata']['name']} {node_of(x)} {format_list(mask_of(self.cpus(x)))} {why_unscheduled(x)}"
            for x in self.pods()
        ]
        lines += map(str, self.refusals()[-20:])
        for log in sorted(self.plane.state.glob("**/*.log")):
            lines += [f"-- {log.relative_to(self.plane.state)}", *log.read_text().splitlines()[-12:]]
        return "\n".join(line[:600] for line in lines)

    def _note_fate(self, pod):
        if is_evicted(pod):
            self.evicted.add(name_of(pod))
        if reason := why_unscheduled(pod):
            self.turned_down.setdefault(pod["metadata"]["name"], reason)
