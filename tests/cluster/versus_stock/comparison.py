"""Plays a workload under the stock scheduler and with the extender, and compares what became of its pods."""

from dataclasses import dataclass

from tests.cluster.api import name_of
from tests.cluster.manifests import NAMESPACE, OUR_SCHEDULER, STOCK_SCHEDULER
from tests.cluster.pods import node_of


@dataclass
class Outcome:
    """All by the pods' names. The hostile tenant's pods are left out."""

    running: dict
    """The node of each."""
    evicted: set
    refused: dict
    misplaced: dict


async def play_twice(cluster, workload):
    """Return the stock scheduler's outcome, and ours. The pods of ours are left in place."""
    await workload(STOCK_SCHEDULER)
    stock = outcome_of(cluster, STOCK_SCHEDULER)
    await cluster.clear()
    await workload(OUR_SCHEDULER)
    return stock, outcome_of(cluster, OUR_SCHEDULER)


def outcome_of(cluster, scheduler):
    pods = {
        name_of(x): x
        for x in cluster.pods()
        if (x["metadata"]["namespace"], x["spec"]["schedulerName"]) == (NAMESPACE, scheduler)
    }
    return Outcome(
        running={name: node_of(x) for name, x in pods.items() if cluster.runs(x)},
        evicted=set(cluster.evicted),
        refused={x.pod: x.reason for x in cluster.refusals() if x.pod in pods},
        misplaced={name: cpus for name, cpus in cluster.misplaced().items() if name in pods},
    )


def assert_no_worse(stock, ours, *, evictions=0):
    """`evictions` is how many the workload needs."""
    assert len(ours.running) >= len(stock.running)
    assert len(ours.evicted) == evictions
    assert not ours.refused
    assert not ours.misplaced
