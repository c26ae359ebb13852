"""An episode in which the agent hears of pods before their containers come, and holds room for them."""

import asyncio
from contextlib import suppress
from typing import ClassVar

import msgspec
from msgspec import structs

from agent.daemon.bound_pods import BoundPods
from agent.daemon.record import load_record
from agent.kube.objects import LightPod
from agent.workload.pod_info import pod_info_of
from nri_proto.plugin import Refusal
from tests.simulation import catalogue, invariants
from tests.simulation.episode import Episode
from tests.support.kubelet import make_container, make_pod

_SHAPES = (catalogue.DISTRIBUTE, catalogue.ONE_THREAD, catalogue.OWN, catalogue.WHOLE_CORES)
"""An init container may be exempt from these, which the judge of hard rules does not know."""


class BindingEpisode(Episode):
    FLAG = " --bindings"
    MORE_STEPS: ClassVar = {"bind": 14, "start_bound": 20, "delete_bound": 3, "start_last": 4}

    def __init__(self, seed, trace):
        super().__init__(seed, trace)
        self.bound = {}
        """By uid: the sandbox, its containers that are still to come, and its object."""
        self._told = (None, None)
        node, reconfigure = self.node, self.node.reconfigure
        node.settings = _publishing(node.settings)
        node.reconfigure = lambda machine=None, settings=None: reconfigure(
            machine, settings and _publishing(settings)
        )

    def _note_owners(self):
        """A new agent lists the pods."""
        super()._note_owners()
        if (agent := self.node.agent) and agent is not self._told[0]:
            memos = load_record(self.node.store).containers
            self._told = agent, BoundPods(agent.engine, agent.controller, agent.clock, memos)
            for uid in self.bound:
                self._tell(uid)

    def _tell(self, uid):
        if self.node.agent is self._told[0] is not None:
            given = msgspec.json.encode(self.bound[uid][2]) if uid in self.bound else None
            self._told[1].pod_changed(uid, given and msgspec.json.decode(given, type=LightPod))

    def _bind(self, pod, containers, priority, *, has_init=False):
        specs = [{"name": x.name, "resources": _resources(pod, x)} for x in containers]
        metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
        metadata |= {"labels": dict(pod.labels), "annotations": dict(pod.annotations)}
        spec = {"priority": priority, "initContainers": specs[:has_init], "containers": specs[has_init:]}
        given = {"metadata": metadata | {"resourceVersion": str(next(self.serial))}, "spec": spec}
        self.node.pod_infos[pod.uid] = pod_info_of(given)
        self.bound[pod.uid] = pod, containers, given
        self._tell(pod.uid)

    async def bind(self):
        if len(self.bound) < 6:
            pod = catalogue.draw_pod(self.random, next(self.serial))
            names = catalogue.NAMES[: self.random.choice((1, 1, 2, 3))]
            containers = [catalogue.draw_container(self.random, pod, x, next(self.serial)) for x in names]
            has_init = (
                len(names) > 1
                and pod.annotations.get("nearfar/placement") not in _SHAPES
                and self.random.random() < 0.5
            )
            self._bind(pod, containers, self.random.choice((0, 0, 10)), has_init=has_init)

    async def start_bound(self):
        if not self.bound:
            return
        pod, to_come, given = self.bound[self.random.choice(list(self.bound))]
        for earlier in [x for x in self.node.containers.values() if x.pod_sandbox_id == pod.id]:
            if (
                earlier.name in self.node.pod_infos[pod.uid].init_containers
                or earlier.name == to_come[0].name
            ):
                await self.node.stop(earlier)
        with suppress(Refusal):
            await self._start(await self.node.create(pod, to_come[0]))
            statuses = given.setdefault("status", {}).setdefault("containerStatuses", [])
            statuses.append({"name": to_come.pop(0).name, "state": {"running": {}}})
            if not to_come:
                del self.bound[pod.uid]
            self._tell(pod.uid)

    async def delete_bound(self):
        if self.bound:
            self._tell(self.bound.pop(self.random.choice(list(self.bound)))[0].uid)

    async def _remove_pod(self, pod):
        """No container comes to a sandbox that has been removed."""
        if self.bound.pop(pod.uid, None):
            self._tell(pod.uid)
        await super()._remove_pod(pod)

    async def restart_at_rest(self):
        """Until a new agent has read the pods, the anti-affinity of a hold narrows nobody."""
        self._note_owners()
        while self.bound:
            await self.delete_bound()
        await super().restart_at_rest()

    async def start_last(self):
        """Once its room is held, later pods of its priority cannot take it."""
        if not await self._come_to_rest():
            return
        self._note_owners()
        pod, container = self._within_numa()
        self._bind(pod, [container], 1000)
        await asyncio.sleep(1)
        held = [x for x in self.node.agent.engine.report().held if x.pod == pod.name]
        is_sure = pod.uid in self.node.agent.engine.snapshot()
        self.owners = {}
        for _ in range(3):
            rival = self._within_numa()
            self.node.pod_infos[rival[0].uid] = self.node.pod_infos[pod.uid]
            with suppress(Refusal):
                await self.node.launch(*rival)
        if held and is_sure:
            await invariants.check_has_room(self.node, pod, container)
        self._tell(self.bound.pop(pod.uid)[0].uid)

    def _within_numa(self):
        serial, annotations = next(self.serial), {"nearfar/placement": "'*': {within: numa}"}
        labels = {"app": "plain"}
        pod = make_pod(
            f"held-{serial}",
            id=f"sandbox-{serial}",
            namespace="plain",
            labels=labels,
            annotations=annotations,
            cpu=2000,
        )
        return pod, make_container(pod, id=f"c{serial}", cpu=2000)

    async def _empty_the_node(self):
        self._note_owners()
        while self.bound:
            await self.delete_bound()
        await super()._empty_the_node()


def _publishing(settings):
    return structs.replace(settings, kubernetes=structs.replace(settings.kubernetes, node_placement=True))


def _resources(pod, container):
    if "besteffort" in pod.linux.cgroup_parent:
        return {}
    given = container.linux.resources
    amounts = {
        "cpu": f"{round(given.cpu.shares.value * 1000 / 1024, -1):.0f}m",
        "memory": str(given.memory.limit.value),
    }
    return {"requests": amounts} | ({} if "burstable" in pod.linux.cgroup_parent else {"limits": amounts})
