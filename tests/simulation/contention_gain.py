"""Compares waits with the strategy `contention` off and on: python -m tests.simulation.contention_gain."""

import argparse
import asyncio
import logging
import random
from statistics import fmean
from typing import NamedTuple

import structlog

from agent.engine.outcomes import NoticeKind
from tests.simulation import catalogue
from tests.simulation.load import LoadedKernel
from tests.simulation.node import Node, parts_of
from tests.simulation.virtual_time import run_virtually
from tests.support.kubelet import MIB, make_container, make_pod

MACHINE = "sockets=2,nodes=2,cores=4,threads=2,memory=16Gi"
CONTAINERS = 24
SECONDS_BETWEEN_SHIFTS = 600
"""For each container, on average."""
OFF = "sharedLevel: numa"
ON = OFF + "\nrebalancer: {strategies: {contention: {enabled: true}}}"


class Result(NamedTuple):
    wait: float
    """The mean over all containers and the whole time."""
    moves: int


async def run(seed, configuration, load, seconds):
    """`load` is the expected use of CPU, as a share of the machine."""
    machine, rng, loop = catalogue.machine_of(MACHINE), random.Random(seed), asyncio.get_running_loop()
    node = Node(machine, catalogue.settings_of(configuration), seed)
    kernel = node.kernel = LoadedKernel(machine, seed, load * machine.cpus.bit_count() / CONTAINERS)
    await node.connect()
    for index in range(CONTAINERS):
        pod = make_pod(f"pod-{index}", qos="Burstable", cpu=100)
        container = make_container(pod, "main", id=f"c{index}", cpu=100, memory_limit=64 * MIB)
        kernel.shift(parts_of(await node.launch(pod, container)))
    began = loop.time()
    while loop.time() < began + seconds:
        await asyncio.sleep(rng.expovariate(CONTAINERS / SECONDS_BETWEEN_SHIFTS))
        kernel.shift(rng.choice(list(kernel.levels)))
    moves = sum(notice.kind is NoticeKind.MOVED for notice in node.agent.heard)
    return Result(kernel.waited.total() / CONTAINERS / (loop.time() - began), moves)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.CRITICAL))
    print("load  wait off  wait on  moves an hour  seeds with less wait")
    for load in (0.5, 0.7, 0.9, 1.3):
        off, on = (
            [run_virtually(run(x, text, load, 3600)) for x in range(options.seeds)] for text in (OFF, ON)
        )
        waits = "".join(f"{fmean(x.wait for x in results):9.1%}" for results in (off, on))
        better = sum(a.wait < b.wait for a, b in zip(on, off, strict=True))
        print(f"{load:4.0%} {waits} {fmean(x.moves for x in on):14.0f} {better:21}", flush=True)


if __name__ == "__main__":
    main()
