"""The CPU time of the extender's calls for the costliest legal pods: python -m tests.benchmarks.costly_pods

Each pod is new to the extender, and meets 100 full nodes of 30 kinds.
"""

import asyncio
import gc
import time
from itertools import count

from agent.cli.scheduler import GC_THRESHOLDS
from tests.benchmarks.scheduler.workload import Workload
from tests.support.fleet import Fleet, container, pod, raw
from tests.support.node import PREFERRED, REQUIRED, settings
from tests.unit.rules import costly

NODES, KINDS = 100, 30
_EVERYONE = {"labelSelector": {}, "namespaceSelector": {}}


def busy_fleet():
    fleet, workload, victims = Fleet(), Workload(), {}
    for number in range(NODES):
        node, running = workload.node(f"n{number}", 110)
        labelled = settings(zones=[{"zone": "numa/0", "labels": {"rack": f"r{number % KINDS}"}}])
        node.engine.reconfigure(node.engine.machine, labelled, 1e6)
        fleet.nodes[node.name] = node
        for item in running:
            fleet.put_pod(item)
        fleet.publish(node.name)
        victims[node.name] = {"Pods": [{"UID": running[0]["metadata"]["uid"]}]}
    return fleet, victims


def searches():
    """Yield rules that are quick to read, and hard to satisfy."""
    for level in ("core", "l3", "numa"):
        mates = {"labelSelector": {"matchLabels": {"app": "costly"}}, "topologyKey": level}
        everyone = _EVERYONE | {"topologyKey": level}
        weighted = [{"weight": n + 1, "podAffinityTerm": everyone} for n in range(30)]
        yield f"all in one {level}", {"podAffinity": {REQUIRED: [mates]}}
        yield (
            f"a chain in one {level}",
            {"podAffinity": {REQUIRED: [{"containers": ["c0"], "topologyKey": level}]}},
        )
        yield f"each in its own {level}", {"podAntiAffinity": {REQUIRED: [mates]}}
        yield f"alone in its {level}", {"podAntiAffinity": {REQUIRED: [everyone]}}
        yield f"weights on all in a {level}", {"podAffinity": {PREFERRED: weighted}, "wholeCores": True}
        yield f"within a {level}", {"within": level}


def pods():
    numbers = count()

    def made(size, cpu, rules=None, annotations=None):
        containers = [container(f"c{n}", cpu) for n in range(size)]
        labels = costly.LABELS | {"app": "costly", "try": str(next(numbers))}
        spec = {"containers": containers, "priority": 1000}
        return pod(f"p{labels['try']}", 0, rules, annotations=annotations, labels=labels, **spec)

    for name, annotations in costly.cases():
        for size in (32, 8000):
            yield f"{name}, {size} containers", made(size, 1, annotations=annotations)
    labelled = made(32, 1, {"nodeSelector": {"numa": "1"}})
    labelled["metadata"]["labels"] |= {f"l{n:x}": "" for n in range(100_000)}
    yield "100,000 labels", labelled
    for name, rules in searches():
        for size, cpu in ((32, 0.01), (32, 1), (32, 2), (8, 8), (300, 0.01)):
            yield f"{name}, {size} containers of {cpu} CPUs", made(size, cpu, rules)


async def main():
    fleet, victims = busy_fleet()
    gc.set_threshold(*GC_THRESHOLDS)
    last = pod("none")
    taken = {"filter": [], "prioritize": [], "preempt": []}
    for name, item in pods():
        body = raw({"Pod": item, "NodeNames": list(fleet.nodes), "NodeNameToMetaVictims": victims})
        for verb, times in taken.items():
            began = time.process_time()
            await fleet.call(verb, body)
            times.append((time.process_time() - began, name))
        # The next call meets it as a pod that was bound by name.
        fleet.delete(last)
        fleet.bind(last := item, "n0")
        fleet.waiting.remove(item["metadata"]["uid"])
    for verb, times in taken.items():
        for seconds, name in sorted(times, reverse=True)[:6]:
            print(f"{verb:11}{1000 * seconds:5.0f} ms  {name}")


if __name__ == "__main__":
    asyncio.run(main())
