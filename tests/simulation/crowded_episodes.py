"""Episodes with tenants who try to take more than they request, and with large machines under dense rules."""

from typing import ClassVar

import yaml

from nri_proto.plugin import Refusal
from tests.simulation import catalogue
from tests.simulation.episode import Episode
from tests.support.adversary import draw_annotations
from tests.support.kubelet import MIB, make_container, make_pod

LARGE_MACHINES = (
    "sockets=2,nodes=4,l3=6,cores=8,threads=2,memory=256Gi",
    "sockets=2,nodes=2,l3=4,cores=4,threads=2,memory=64Gi",
    "sockets=1,nodes=1,cores=64,threads=1,memory=256Gi",
)
_DRAIN = "zones: [{zone: %s, taints: [{key: drain, effect: NoExecute}]}]"
_MOST_ON_A_LARGE_MACHINE = 90


class TenantEpisode(Episode):
    MORE_STEPS: ClassVar = {"create_for_a_tenant": 14}

    async def create_for_a_tenant(self):
        qos, cpu = self.random.choice([("Burstable", 2)] * 4 + [("Burstable", 1001), ("Guaranteed", 1000)])
        annotations = draw_annotations(self.random)
        await self._add(self.random.choice("ab"), "tenant", qos, cpu, annotations)

    async def _add(self, app, namespace, qos, cpu, annotations):
        serial = next(self.serial)
        pod = make_pod(
            f"pod-{serial}",
            id=f"sandbox-{serial}",
            namespace=namespace,
            qos=qos,
            annotations=annotations,
            labels={"app": app},
            cpu=cpu,
        )
        self.node.pod_infos[pod.uid] = catalogue.draw_pod_info(self.random)
        self.pod_quotas_known.add(pod.id)
        container = make_container(pod, "main", id=f"c{serial}", cpu=cpu, memory_limit=64 * MIB)
        del container.mounts[:]
        self.trace(
            f"    {container.id} {namespace} {app} {qos} {cpu} {self.node.pod_infos[pod.uid]} {annotations}"
        )
        try:
            await self.node.create(pod, container)
        except Refusal:
            return
        await self._start(container)


class LargeEpisode(TenantEpisode):
    MORE_STEPS: ClassVar = {"create_for_a_tenant": 6, "roll_out": 8, "create_large": 8, "drain": 2}

    def __init__(self, seed, trace):
        super().__init__(seed, trace, LARGE_MACHINES)

    async def run(self, steps):
        return await super().run(steps // 3)

    async def create(self):
        if container := await self._create():
            await self._start(container)

    async def roll_out(self):
        rng, app = self.random, f"replica-{self.random.randrange(3)}"
        term = {
            "labelSelector": {"matchLabels": {"app": app}},
            "topologyKey": rng.choice(["l3", "l3", "numa", "core"]),
        }
        rule = rng.choice(
            [
                {"requiredDuringSchedulingIgnoredDuringExecution": [term]},
                {"requiredDuringSchedulingRequiredDuringExecution": [term]},
                {
                    "preferredDuringSchedulingIgnoredDuringExecution": [
                        {"weight": 10, "podAffinityTerm": term}
                    ]
                },
            ]
        )
        kind = rng.choice(["podAntiAffinity", "podAntiAffinity", "podAffinity"])
        annotations = {"nearfar/placement": yaml.safe_dump({"*": {kind: rule}})}
        qos, alike = rng.choice(["Burstable", "Burstable", "Guaranteed"]), rng.random() < 0.5
        for index in range(
            min(rng.choice([10, 25, 50]), _MOST_ON_A_LARGE_MACHINE - len(self.node.containers))
        ):
            self._note_owners()
            cpu = 2000 if qos == "Guaranteed" else 100 + (0 if alike else index)
            await self._add(app, "default", qos, cpu, annotations)

    async def create_large(self):
        rule = self.random.choice([{}, {}, {"nearfar/placement": catalogue.WITHIN}])
        size = self.node.kernel.machine.cpus.bit_count() // self.random.choice([3, 8, 9, 16])
        await self._add("large", self.random.choice(["default", "shop"]), "Guaranteed", size * 1000, rule)

    async def drain(self):
        level = self.random.choice(["socket/1", "numa/1", "l3/3", "core/5"])
        self.trace(f"    {level}")
        self.node.reconfigure(settings=catalogue.settings_of(_DRAIN % level))
