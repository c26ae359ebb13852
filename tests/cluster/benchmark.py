"""The churn under both schedulers, and what the agents write: python -m tests.cluster.benchmark [SEED...]"""

import asyncio
import json
import sys
import time

from tests.cluster.churn import ARRIVALS, churn
from tests.cluster.cluster import running_cluster
from tests.cluster.fleets import SMALL
from tests.cluster.manifests import OUR_SCHEDULER, STOCK_SCHEDULER

IDLE_SECONDS = 60


async def measure_churn(cluster, scheduler, seed):
    await cluster.published()
    writes, began = await cluster.placement_writes(), time.monotonic()
    outcome = await churn(cluster, seed, schedulerName=scheduler)
    await cluster.published()
    writes, seconds = await cluster.placement_writes() - writes, time.monotonic() - began
    largest = max(len(json.dumps(x, separators=(",", ":"))) for x in cluster.client.placements)
    print(
        f"{scheduler}, seed {seed}: of {ARRIVALS} pods, {len(outcome.stranded)} stranded and "
        f"{len(outcome.turned_down)} without a node at first; {len(outcome.misplaced)} misplaced; "
        f"{writes} writes for {outcome.starts_and_ends} starts and ends in {seconds:.0f} s; "
        f"the largest object has {largest} bytes",
        flush=True,
    )


async def measure_idle(cluster):
    writes = await cluster.placement_writes()
    await asyncio.sleep(IDLE_SECONDS)
    writes = await cluster.placement_writes() - writes
    print(f"idle with {len(cluster.pods())} pods: {writes} writes in {IDLE_SECONDS} s")


async def main(seeds):
    async with running_cluster(SMALL) as cluster:
        for scheduler in (STOCK_SCHEDULER, OUR_SCHEDULER):
            for seed in seeds:
                await cluster.clear()
                await measure_churn(cluster, scheduler, seed)
        await cluster.settled(len(cluster.pods()))
        await cluster.published()
        await measure_idle(cluster)


if __name__ == "__main__":
    asyncio.run(main([int(x) for x in sys.argv[1:]] or [1, 2, 3, 4, 5]))
