"""The burst under both schedulers: python -m tests.cluster.burst_benchmark [--qps N] [SEED...]

A scheduler is suspended while the pods are created, and timed from when it runs again. Lifting scheduling
gates would take a request for each pod, and so be as slow as creating them.
"""

import argparse
import asyncio
import time
from contextlib import suppress

from tests.cluster import chart
from tests.cluster.burst import PODS, create_burst, start_in_random_order
from tests.cluster.cluster import running_cluster
from tests.cluster.fleets import LARGE
from tests.cluster.manifests import OUR_SCHEDULER, STOCK_SCHEDULER
from tests.cluster.pods import node_of

PROCESSES = {STOCK_SCHEDULER: "kube-scheduler", OUR_SCHEDULER: chart.SCHEDULER}


async def measure(cluster, scheduler, seed):
    """Print one line, and return the bindings per second."""
    bound, cpu_before = [], cluster.scheduler.cpu_seconds()
    with cluster.plane.suspended(PROCESSES[scheduler]):
        pods = await create_burst(cluster, scheduler, seed)
    began = time.monotonic()

    def all_are_bound():
        nonlocal bound, seconds, cpu
        if len(found := list(filter(node_of, map(cluster.latest, pods)))) > len(bound):
            bound, seconds = found, time.monotonic() - began
            cpu = cluster.scheduler.cpu_seconds() - cpu_before
        return len(bound) == PODS

    seconds, cpu = float("inf"), 0
    # If some pods get no node, the figures are those at the last binding.
    with suppress(AssertionError):
        await cluster.until(all_are_bound, "the burst is bound")
    await start_in_random_order(cluster, bound, seed)
    print(
        f"{scheduler}, seed {seed}: {len(bound)} of {PODS} bound in {seconds:.2f} s, "
        f"{len(bound) / seconds:.1f} a second; {len(cluster.stranded())} stranded; "
        f"the extender used {1000 * cpu / PODS:.1f} ms of CPU a pod",
        flush=True,
    )
    await cluster.clear()
    # This also lets the schedulers' limits on requests fill up again.
    await cluster.quiet()
    return len(bound) / seconds


async def main(seeds, qps):
    print(f"Each scheduler may make {qps} requests a second, and {2 * qps} at once.")
    async with running_cluster(LARGE, scheduler_qps=qps) as cluster:
        await cluster.quiet()
        for seed in seeds:
            stock, ours = [await measure(cluster, scheduler, seed) for scheduler in PROCESSES]
            print(f"seed {seed}: {ours / stock:.2f} of the stock scheduler's rate", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qps", type=int, default=50)
    parser.add_argument("seeds", type=int, nargs="*", default=[1])
    asyncio.run(main(**vars(parser.parse_args())))
