"""How well containers are placed, judged from their CPUs and memory nodes alone: `make quality`."""

import argparse
import asyncio
import os
from pathlib import Path

from tests.benchmarks.quality import arrivals, devices, fragmentation, memory, planted, rules
from tests.benchmarks.quality.machines import CAPTURES, all_hardware
from tests.benchmarks.quality.players import NearfarPlayer, PeerPlayer

SEEDS = {"planted": 50, "devices": 12, "memory": 12, "rules": 4, "fragmentation": 20}
"""The measures, and how many seeds each takes unless told."""


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.quality", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000, help="seeds below 1000 are for tuning")
    parser.add_argument("--seeds", type=int, help=f"how many; by default {SEEDS}")
    parser.add_argument("--only", action="append", choices=SEEDS, help="a measure; may be repeated")
    parser.add_argument("--machine", default="", help="only the machines whose name contains this")
    parser.add_argument("--show-misses", action="store_true", help="print each miss, and the best there was")
    parser.add_argument("--peer", type=Path, help="the topology-aware binary of containers/nri-plugins")
    arguments = parser.parse_args()
    if arguments.seeds is not None and arguments.seeds < 1:
        parser.error("--seeds must be at least 1")
    if arguments.peer and not (arguments.peer.is_file() and os.access(arguments.peer, os.X_OK)):
        parser.error(f"{arguments.peer} is not an executable file")
    arguments.machines = [each for each in all_hardware() if arguments.machine in each.name]
    if not arguments.machines:
        parser.error(f"--machine matches none of {', '.join(each.name for each in all_hardware())}")
    return arguments


async def measure(arguments):
    nearfar, peers = NearfarPlayer(), [PeerPlayer(arguments.peer)] if arguments.peer else []
    show_miss = print if arguments.show_misses else lambda _: None
    for name in arguments.only or SEEDS:
        seeds = range(arguments.first_seed, arguments.first_seed + (arguments.seeds or SEEDS[name]))
        match name:
            case "planted":
                planted.report(seeds)
            case "devices" | "memory":
                judge = {"devices": devices, "memory": memory}[name]
                await arrivals.report(name, judge, [nearfar, *peers], arguments.machines, seeds, show_miss)
            case "rules":
                await rules.report([nearfar, *peers], arguments.machines, seeds, show_miss)
            case "fragmentation":
                pack = NearfarPlayer("nearfar, pack", default_profile="pack")
                await fragmentation.report([nearfar, pack, *peers], seeds, show_miss)


def main():
    arguments = parse_arguments()
    if not any(CAPTURES.glob("*.tar.xz")):
        print(f"There are no captures in {CAPTURES}, so only synthetic machines are measured.")
    asyncio.run(measure(arguments))


if __name__ == "__main__":
    main()
