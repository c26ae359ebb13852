"""Measure how long a busy exclusive container waits for its CPU beside a busy host, at each quiet level.

The emulator stops each CPU for seconds, which stretches any wait. So a trace tells who caused it.
"""

import json
import statistics
from functools import partial
from itertools import pairwise
from pathlib import Path

import click

from tests.lab.benchmark import Bench
from tests.lab.guest import guest_for_this_run
from tests.lab.host import CHECKOUT, DEADLINE, LAB, eventually
from tests.lab.processes import ALL_CPUS
from tests.lab.sched_trace import waits_of

RESULTS = CHECKOUT / "build/bench/noise.json"
LEVELS = ("none", "processes", "interrupts", "full")
HOST_PROCESSES = 32
COLUMNS = {
    "behind_processes_ms": "behind processes, ms",
    "behind_kernel_ms": "behind the kernel, ms",
    "wait_ms": "whole wait, ms",
    "switches": "switches",
}


def _wait_for_peer(bench: Bench) -> None:
    """It is ready once it keeps a new container off its reserved CPU."""
    probe = bench.kubelet.create(bench.shared_pod, "probe", 0.1)
    cpus = bench.kubelet.stored_cpus(probe)
    bench.kubelet.remove(probe)
    assert cpus


def measure(bench: Bench, plugin: str, level: str, samples: int, seconds: int) -> dict:
    with bench.running(plugin, quiet={"default": level} if level else None):
        if plugin == "peer":
            eventually(partial(_wait_for_peer, bench))
        _, pod = next(bench.exclusive_pods)
        busy = bench.kubelet.run(pod, f"busy-{len(pod.attempts)}", 1, script="while :; do :; done")
        assert len(bench.processes.allowed(busy).cpus) == (len(ALL_CPUS) if plugin == "no plugin" else 1)
        if level:
            assert bench.agent.entry(busy.id)["quiet"]["level"] == level
        # Only nearfar lifts the quota, and time spent throttled must not pass for waiting behind others.
        bench.guest.run(f"echo max > {bench.processes.cgroup(busy)}/cpu.max")
        found = bench.guest.run(
            "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing; "
            f"python3 -IS - {busy.pid} {HOST_PROCESSES} {samples} {seconds}",
            stdin=(LAB / "noise_probe.py").read_bytes(),
            timeout=DEADLINE + 2 * samples * seconds,
        )
        bench.kubelet.remove(busy)
    return {"plugin": plugin, "level": level, "samples": _samples(busy.pid, **json.loads(found))}


def _samples(pid: int, readings: list[dict], trace: str, kernel_threads: list[int]) -> list[dict]:
    """Each figure is for one second. The whole wait is the kernel's own count, a check on the trace."""
    waits, samples = list(waits_of(pid, trace)), []
    for before, after in pairwise(readings):
        totals = dict.fromkeys(COLUMNS, 0.0)
        for wait in waits:
            column = "behind_kernel_ms" if wait.behind in kernel_threads else "behind_processes_ms"
            totals[column] += 1000 * wait.seconds_within(before["time"], after["time"])
        totals["wait_ms"] = 1000 * (after["waited"] - before["waited"])
        totals["switches"] = after["switches"] - before["switches"]
        samples.append({key: total / (after["time"] - before["time"]) for key, total in totals.items()})
    return samples


def _cell(values: list[float]) -> str:
    return f"{statistics.mean(values):.2f} ({min(values):.1f} to {max(values):.1f})"


@click.command()
@click.option("--peer", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A static binary.")
@click.option("--samples", type=click.IntRange(1), default=4, show_default=True)
@click.option("--seconds", type=click.IntRange(1), default=8, show_default=True, help="Of each sample.")
def main(peer: Path | None, samples: int, seconds: int) -> None:
    """Compare no plugin, each level and, given its binary, the topology-aware policy of nri-plugins."""
    cases = [("no plugin", ""), *[("peer", "")] * bool(peer), *(("nearfar", level) for level in LEVELS)]
    with guest_for_this_run() as guest:
        if peer:
            guest.put(peer, "/usr/local/bin/peer")
        bench, rows = Bench(guest), []
        click.echo(f"{'A second: mean (range)':<22}{''.join(f'{title:>26}' for title in COLUMNS.values())}")
        try:
            for plugin, level in cases:
                rows.append(row := measure(bench, plugin, level, samples, seconds))
                cells = (_cell([sample[key] for sample in row["samples"]]) for key in COLUMNS)
                click.echo(f"{plugin + ' ' + level:<22}{''.join(f'{cell:>26}' for cell in cells)}")
        finally:
            bench.kubelet.remove_pods()
        RESULTS.parent.mkdir(parents=True, exist_ok=True)
        RESULTS.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
