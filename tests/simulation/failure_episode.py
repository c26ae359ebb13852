"""An episode in which resizes and starts fail in the runtime, and containers exit and start again."""

import asyncio
from contextlib import suppress
from typing import ClassVar

from agent.workload.model import PodInfo
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Refusal
from tests.simulation import catalogue, invariants
from tests.simulation.episode import Episode
from tests.support.kubelet import make_container, make_pod, make_resources

_SETTLE_SECONDS = 5


class FailureEpisode(Episode):
    FLAG = " --failures"
    MORE_STEPS: ClassVar = {"fail_resize": 5, "fail_resize_at_rest": 4, "fail_start": 3, "restart": 3}

    async def fail_resize(self):
        container = self._pick(api.CONTAINER_RUNNING)
        if container and "besteffort" not in container.linux.cgroups_path:
            partly = self.random.random() < 0.5
            if partly:
                self._suspect(container)
            await self._fail_resize(container, partly=partly)

    async def _fail_resize(self, container, *, partly):
        cpu = self.random.choice(catalogue.REQUESTS)
        self.trace(f"    {container.id} fails to {cpu}")
        await self.node.fail_resize(container, make_resources(cpu, cpu), partly=partly)

    async def fail_resize_at_rest(self):
        if await self._come_to_rest() and (db := await self._launch_plain(2)):
            had = self.node.cpus(db)
            await self._fail_resize(db, partly=False)
            await self._pass(_SETTLE_SECONDS)
            invariants.check_same_cpus(self.node, db, had)

    async def restart_at_rest(self):
        """A resize that failed must first be undone."""
        await self._pass(_SETTLE_SECONDS)
        await super().restart_at_rest()

    async def fail_start(self):
        node = self.node
        if await self._come_to_rest() and (web := await self._launch_plain(0)):
            had = node.cpus(web)
            floats = node.agent.engine.state.containers[web.id].is_floating
            broken = await node.create(*self._plain(2))
            taken = had & node.agent.containers[broken.id].held_cpus
            await self._pass(_SETTLE_SECONDS)
            if floats and node.agent.containers[web.id].direct:
                invariants.check_vacated(node, web, taken)

    async def restart(self):
        node = self.node
        if await self._come_to_rest() and (db := await self._launch_plain(2)):
            had, pod = node.cpus(db), self._pod_of(db)
            await node.stop(db)
            await self._pass(1)
            if self.random.random() < 0.3:
                node.kill()
                await node.connect()
            await self._launch_plain(2)
            await self._pass(self.random.choice((10, 300)))
            again = await node.launch(pod, make_container(pod, id=f"c{next(self.serial)}", cpu=2000))
            invariants.check_restarted(node, again, had)

    async def _pass(self, seconds):
        self.owners = {}
        await asyncio.sleep(seconds)

    def _plain(self, cpus):
        """Return a pod with no rules, which nobody outranks, and its container."""
        serial = next(self.serial)
        qos = "Guaranteed" if cpus else "BestEffort"
        pod = make_pod(
            f"plain-{serial}",
            id=f"sandbox-{serial}",
            namespace="plain",
            labels={"app": "plain"},
            qos=qos,
            cpu=cpus * 1000,
        )
        self.node.pod_infos[pod.uid] = PodInfo(priority=1000)
        size = {"cpu": cpus * 1000} if cpus else {}
        return pod, make_container(pod, id=f"c{serial}", **size)

    async def _launch_plain(self, cpus):
        """Return it only if it runs on as many exclusive CPUs as it asks for, and on no others."""
        self.owners = {}
        with suppress(Refusal):
            container = await self.node.launch(*self._plain(cpus))
            await asyncio.sleep(1)
            tracked = self.node.agent.containers[container.id]
            if tracked.direct and tracked.desired.exclusive.bit_count() == cpus:
                return container
        return None
