"""nearfar beside a plugin that does nothing and, given its binary, the Go peer: `make bench`."""

import argparse
import asyncio
import json
import os
import platform
import sys
import time
from pathlib import Path

from tests.benchmarks.churn import measure_churn
from tests.benchmarks.contenders import Idle, Nearfar, Peer
from tests.benchmarks.footprint import measure_idle, measure_memory
from tests.benchmarks.measuring import measure_measuring
from tests.benchmarks.replay import weight_met
from tests.benchmarks.speed_table import show
from tests.benchmarks.stalls import SCENARIOS, measure_stall
from tests.benchmarks.synchronize import measure_synchronize

SIZES = (50, 500)
SYNCHRONIZE_SIZES = (1100, 5000)
QUALITY_SEEDS = range(1000, 1005)


async def churn(contenders):
    results = {}
    for contender in contenders:
        # The peer plays the start of the same sequence, since all of it would take a quarter of an hour.
        lives = 100 if isinstance(contender, Peer) else 1000
        results[contender.name] = {str(size): await measure_churn(contender, size, lives) for size in SIZES}
        if not isinstance(contender, Peer):
            results[contender.name]["paused"] = await measure_churn(contender, SIZES[-1], lives, pause=0.05)
        if isinstance(contender, Nearfar):
            watched = await measure_churn(contender, SIZES[-1], lives, pause=0.05, watched=True)
            results[contender.name]["watched"] = watched
    return results


async def synchronize(contenders):
    results = {contender.name: {} for contender in contenders}
    for contender in contenders:
        for size in SYNCHRONIZE_SIZES:
            results[contender.name][str(size)] = seconds = await measure_synchronize(contender, size)
            if seconds["first_s"] is None:
                break
    return results


async def stalls(_):
    return {name: await measure_stall(scenario) for name, scenario in SCENARIOS.items()}


async def memory(_):
    return await measure_memory(SIZES[-1], events=100_000)


async def idle(_):
    return await measure_idle(SIZES[-1], seconds=120)


async def measuring(_):
    return await measure_measuring(SIZES[-1], seconds=120, lives=1500)


async def quality(contenders):
    cases = {
        contender.name: (contender, False) for contender in contenders if not isinstance(contender, Idle)
    }
    cases["nearfar, movable"] = Nearfar(), True
    return {
        name: [await weight_met(contender, seed, movable) for seed in QUALITY_SEEDS]
        for name, (contender, movable) in cases.items()
    }


PARTS = {
    "churn": churn,
    "synchronize": synchronize,
    "stalls": stalls,
    "memory": memory,
    "idle": idle,
    "measuring": measuring,
    "quality": quality,
}


async def measure(contenders, parts):
    async def run(part):
        if part in parts:
            began = time.monotonic()
            results[part] = await PARTS[part](contenders)
            print(f"{part}: {time.monotonic() - began:.0f} s", file=sys.stderr)

    results = {"host": describe_host()}
    await run("churn")
    await run("synchronize")
    await run("stalls")
    await asyncio.gather(run("memory"), run("quality"))  # neither goes by a clock
    await run("idle")
    await run("measuring")
    return results


def describe_host():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "CPU")
    load = os.getloadavg()[0]
    return f"{os.cpu_count()} x {model}, Python {platform.python_version()}, load {load:.1f} at the start"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the topology-aware binary of containers/nri-plugins")
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--output", type=Path, default=Path("build/bench/speed.json"))
    arguments = parser.parse_args()
    if arguments.peer and not (arguments.peer.is_file() and os.access(arguments.peer, os.X_OK)):
        parser.error(f"{arguments.peer} is not an executable file")
    contenders = [Idle(), Nearfar(), *([Peer(arguments.peer)] if arguments.peer else [])]
    results = asyncio.run(measure(contenders, arguments.only or PARTS))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    arguments.output.write_text(json.dumps(results))
    show(results)


if __name__ == "__main__":
    main()
