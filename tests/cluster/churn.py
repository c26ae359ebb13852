"""Pods of 2 to 14 CPUs under `within: numa` come and go, while the cluster stays nearly 80% full."""

import random
from dataclasses import dataclass

from tests.cluster.fleets import CPUS, SMALL
from tests.cluster.manifests import pod
from tests.cluster.pods import size_of

ARRIVALS = 120
SIZES = (2, 14)
MOST_CPUS = int(0.8 * CPUS * len(SMALL))


@dataclass
class Outcome:
    stranded: dict
    """The refusal of each, by the pod's name."""
    turned_down: dict
    misplaced: dict
    starts_and_ends: int


async def churn(cluster, seed, judge=None, **spec):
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
        if judge:
            judge.before_arrival()
        live.append(await cluster.create(pod(f"churn-{seed}-{number}", size, **spec)))
        await cluster.answered(live[-1])
        if judge:
            await judge.after_answer(live[-1])
    await cluster.tried(*live)
    misplaced |= cluster.misplaced()
    return Outcome(cluster.stranded(), dict(cluster.turned_down), misplaced, 2 * number - len(live))
