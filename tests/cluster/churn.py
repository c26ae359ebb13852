"""Pods of 2 to 14 CPUs under `within: numa` come and go, while the cluster stays nearly 80% full."""

import random
from dataclasses import dataclass

from tests.cluster.cluster import NODES, node_of, size_of, why_unscheduled
from tests.cluster.manifests import pod
from tests.cluster.worker import CPUS

ARRIVALS = 120
SIZES = (2, 14)
MOST_CPUS = int(0.8 * CPUS * len(NODES))


@dataclass
class Outcome:
    stranded: dict
    """The refusal of each, by the pod's name."""
    turned_down: dict
    misplaced: dict
    starts_and_ends: int


async def churn(cluster, seed, **spec):
    """Fill the cluster. Then, before each of the arrivals, delete random pods until it is within the limit.

    The next pod comes as soon as the scheduler has answered for this one, so several are always starting.
    """
    chance, live, misplaced = random.Random(seed), [], {}
    number = arrivals = 0
    while arrivals < ARRIVALS:
        size, leaving = chance.randint(*SIZES), []
        while sum(map(size_of, live)) + size > MOST_CPUS:
            leaving.append(live.pop(chance.randrange(len(live))))
        arrivals += bool(arrivals or leaving)
        number += 1
        await cluster.tried(*leaving)
        misplaced |= cluster.misplaced()
        await cluster.delete(*leaving)
        live.append(await cluster.create(pod(f"churn-{seed}-{number}", size, **spec)))
        await _answered(cluster, live[-1])
    await cluster.tried(*live)
    misplaced |= cluster.misplaced()
    return Outcome(cluster.stranded(), dict(cluster.turned_down), misplaced, 2 * number - len(live))


async def _answered(cluster, pod):
    await cluster.until(
        lambda: node_of(x := cluster.latest(pod)) or why_unscheduled(x), "the scheduler answers"
    )
