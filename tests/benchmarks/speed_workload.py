"""The pods of the speed benchmark: one container each, the same for every plugin."""

import random

import yaml

from tests.support.kubelet import MIB, make_container, make_pod

MACHINE = "sockets=2,nodes=4,l3=2,cores=8,threads=2,memory=64Gi"
"""256 CPUs."""
_GROUP_SIZE = 10
"""How many pods share an `app` label, and so how many a rule matches."""


class Workload:
    """Fills numbered slots. Of every 10, one is exclusive; 3 in 10 have a node-wide rule.

    Beyond 500 containers the node would be oversubscribed, so the requests of sharers shrink and the
    number of exclusive containers stays at 50.
    """

    def __init__(self, size, seed=7):
        self.size = size
        self.random = random.Random(seed)
        self._made = 0

    def is_exclusive(self, slot):
        return slot % 10 == 0 and slot < 500

    def make(self, slot):
        """A new pod and container for the slot."""
        self._made += 1
        qos, cpu, memory = self._resources(slot)
        pod = make_pod(
            f"pod-{self._made}",
            namespace=f"team-{slot % 4}",
            qos=qos,
            cpu=cpu,
            memory_limit=memory,
            labels={"app": self._app(slot // _GROUP_SIZE)},
            annotations=self._rules(slot) if self.random.random() < 0.3 else {},
            driver="systemd",
        )
        return pod, make_container(
            pod, cpu=cpu, cpu_limit=cpu * (1 if qos == "Guaranteed" else 4), memory_limit=memory
        )

    def _resources(self, slot):
        if self.is_exclusive(slot):
            return "Guaranteed", self.random.choice([1000, 2000, 2000, 4000]), 512 * MIB
        if slot % 10 == 1:
            return "BestEffort", 0, 0
        scale = min(1, 500 / self.size)
        return "Burstable", int(self.random.choice([50, 100, 250]) * scale), int(256 * scale) * MIB

    def _app(self, group):
        return f"app-{group}"

    def _rules(self, slot):
        rule = {
            "scope": {"key": "namespace", "operator": "Exists"},
            "match": {
                "key": "pod/labels/app",
                "operator": "In",
                "values": [self._app(self.random.randrange(max(self.size // _GROUP_SIZE, 1)))],
            },
            "weight": self.random.choice([1, 5, 10]),
        }
        kind = self.random.choice(["affinity", "affinity", "anti-affinity"])
        return {f"resource-policy.nri.io/{kind}": yaml.safe_dump({"app": [rule]})}
