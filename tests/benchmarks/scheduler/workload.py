"""A cluster's nodes and pods. Each node has a real engine, and no two nodes are alike."""

import random
import uuid
from dataclasses import replace
from zlib import crc32

from tests.support.fleet import StandInNode, bound, container, pod
from tests.support.node import PREFERRED, REQUIRED, term
from topology.synthetic import synthetic_machine

MODELS = (
    "sockets=2,nodes=2,cores=16,threads=2,memory=128Gi",
    "sockets=2,l3=8,cores=4,threads=2,memory=256Gi",
)
"""Both have 128 CPUs."""
EXCLUSIVE_CPUS = 92
APPS = 2000
NUMA = {"within": "numa"}


def prefers(app):
    return {"podAffinity": {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app, "numa")}]}}


class Workload:
    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        self._machines = [synthetic_machine(x) for x in MODELS]

    def pod(self, app, cpu, rules=None, *, sidecar=False, **spec):
        rng, version = self.rng, f"{crc32(app.encode()) & 0xFFFFFFFF:08x}"
        name = f"{app}-{version}-{rng.randrange(16**5):05x}"
        containers = [container("main", cpu, limit=cpu >= 1, memory=f"{max(round(cpu * 2048), 128)}Mi")]
        containers += [container("proxy", 0.05, limit=cpu >= 1)] if sidecar else []
        metadata = {
            "uid": str(uuid.UUID(int=rng.getrandbits(128))),
            "ownerReferences": [{"kind": "ReplicaSet", "name": f"{app}-{version}", "controller": True}],
        }
        labels = {"app": app, "pod-template-hash": version, "team": f"team-{crc32(app.encode()) % 40}"}
        return pod(name, 0, rules, labels=labels, metadata=metadata, containers=containers, **spec)

    def plain_pod(self):
        app = self.rng.randrange(APPS)
        rules = prefers(f"web{app + 1}") if app % 10 == 0 else None
        return self.pod(f"web{app}", 0.1, rules, sidecar=app % 3 == 0)

    def node(self, name, pods):
        """Return the node, and the pods that run on it."""
        rng = self.rng
        machine = rng.choice(self._machines)
        # As on real machines of one model, the firmware keeps a different amount on each.
        nodes = {n: replace(x, size=x.size - rng.randrange(1 << 26)) for n, x in machine.nodes.items()}
        node, running, held = StandInNode(name, replace(machine, nodes=nodes)), [], 0
        wanted = EXCLUSIVE_CPUS + rng.randint(-16, 12)
        while len(running) < pods:
            cpus = rng.randint(2, 14) if held < wanted and rng.random() < 0.3 else 0
            item = self.pod(f"db{rng.randrange(200)}", cpus, NUMA) if cpus else self.plain_pod()
            if node.start(item) is None:
                running.append(bound(item, name, running=True))
            held += cpus
        node.engine.take_notices()
        return node, running

    def questions(self):
        """Return, by what it shows, a maker for each sort of pod that is scheduled."""
        rng = self.rng

        def exclusive(rules, **spec):
            return lambda: self.pod(f"new{rng.randrange(10**6)}", rng.randint(2, 14), rules(), **spec)

        def some_db():
            return f"db{rng.randrange(200)}"

        def apart_from_a_team():
            selector = {"matchLabels": {"team": f"team-{rng.randrange(40)}"}}
            return {"podAntiAffinity": {REQUIRED: [{"labelSelector": selector, "topologyKey": "core"}]}}

        return {
            "no rules": lambda: self.pod(f"new{rng.randrange(10**6)}", 0.1),
            "within: numa": exclusive(lambda: NUMA),
            "the same, with a sidecar and a weighted affinity": exclusive(
                lambda: NUMA | prefers(some_db()), sidecar=True
            ),
            "required affinity": exclusive(lambda: {"podAffinity": {REQUIRED: [term(some_db(), "numa")]}}),
            "required anti-affinity, matched on most nodes": exclusive(apart_from_a_team),
            "localMemory": exclusive(lambda: NUMA | {"localMemory": True}),
            "high priority": exclusive(lambda: NUMA, priority=1000),
            "fits nowhere": lambda: self.pod(f"new{rng.randrange(10**6)}", rng.randint(56, 62), NUMA),
        }
