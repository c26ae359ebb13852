"""Time the creation and start of an exclusive container beside sharers whose CPUs must shrink."""

import itertools
import json
import os
import random
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from tests.lab.guest import Guest, guest_for_this_run
from tests.lab.host import CHECKOUT, eventually
from tests.lab.kubelet import Container, Pod, StandInKubelet
from tests.lab.nearfar import Agent
from tests.lab.processes import ALL_CPUS, Processes
from tests.lab.qemu import CPUS_PER_NODE

RESULTS = CHECKOUT / "build/bench/lab.json"
EXCLUSIVE_CPUS = 2
SHARER_CPUS = 0.05
# The peer's cost stands far above the noise, and each of its samples is slow.
SAMPLES_A_ROUND = {"no plugin": 6, "cpuset only": 6, "nearfar": 6, "peer": 1}
PEER_ROUNDS = 3
USUAL_NODE = 2
_NARROWED = "grep -hvx -e '' -e 0-15 {}/*/cpuset.cpus || true"

# As its Helm chart sets it, but with sharers that span the machine, as nearfar's do.
PEER_CONFIG = {
    "apiVersion": "config.nri/v1alpha1",
    "kind": "TopologyAwarePolicy",
    "metadata": {"name": "default"},
    "spec": {
        "pinCPU": True,
        "pinMemory": True,
        "preferIsolatedCPUs": True,
        "unlimitedBurstable": "system",
        "reservedResources": {"cpu": "cpuset:0"},
    },
}


class Sample(NamedTuple):
    create_ms: float
    total_ms: float
    shrunk: int
    load: float


class Bench:
    def __init__(self, guest: Guest, partitions: bool = False, alternate: bool = False):
        self.quiet = {"default": "processes"} if partitions else None
        self.guest = guest
        self.kubelet = StandInKubelet(guest)
        self.processes = Processes(guest)
        self.agent = Agent(guest)
        self.sharers: list[Container] = []
        self.shared_pod = self.kubelet.run_pod("sharers", "burstable")
        nodes = (USUAL_NODE, 1) if alternate else (USUAL_NODE,)
        self.exclusive_pods = itertools.cycle([(node, self._run_pod(node, alternate)) for node in nodes])

    def _run_pod(self, node: int, bound: bool) -> Pod:
        annotations = {"nearfar/placement": json.dumps({"*": {"nodeName": f"numa/{node}"}})} if bound else {}
        return self.kubelet.run_pod(f"exclusive-{node}", cpus=EXCLUSIVE_CPUS, annotations=annotations)

    def measure(self, sharers: int, plugins: list[str], rounds: int) -> dict[str, list[Sample]]:
        """The plugins take turns, so that a change in the host's load falls on all of them."""
        while len(self.sharers) < sharers:
            name = f"sharer-{len(self.sharers)}"
            self.sharers.append(self.kubelet.run(self.shared_pod, name, SHARER_CPUS, memory_mib=0))
        samples = {plugin: [] for plugin in plugins}
        for number in range(rounds):
            for plugin in plugins:
                if plugin != "peer" or number < PEER_ROUNDS:
                    with self.running(plugin, self.quiet):
                        samples[plugin] += [self._sample(plugin) for _ in range(SAMPLES_A_ROUND[plugin])]
        return samples

    def _sample(self, plugin: str) -> Sample:
        node, pod = next(self.exclusive_pods)
        # A name seen before would pass for a restart, which nearfar answers from memory.
        name = f"exclusive-{len(pod.attempts)}"
        before = self._shared_cpus()
        resources = _cpuset_on(node) if plugin == "cpuset only" else None
        began = time.perf_counter()
        container = self.kubelet.create(pod, name, EXCLUSIVE_CPUS, resources=resources)
        created = time.perf_counter()
        self.kubelet.call("StartContainer", id=container.id)
        started = time.perf_counter()

        shrunk = sum(now < earlier for now, earlier in zip(self._shared_cpus(), before, strict=True))
        expected = len(self.sharers) if plugin in ("nearfar", "peer") else 0
        assert shrunk == expected, f"with {plugin}, {shrunk} sharers shrank instead of {expected}"
        if self.quiet:
            assert not self.guest.run(_NARROWED.format(self.shared_pod.cgroup)), "a sharer was written"
        self.kubelet.remove(container)
        self._wait_for_sharers(before)
        return Sample((created - began) * 1000, (started - began) * 1000, shrunk, os.getloadavg()[0])

    def _shared_cpus(self) -> list[set[int]]:
        return [allowed.cpus for allowed in self.processes.all_allowed(*self.sharers)] if self.sharers else []

    def _wait_for_sharers(self, cpus: list[set[int]]) -> None:
        def settled():
            assert self._shared_cpus() == cpus

        eventually(settled, timeout=600, interval=2)

    @contextmanager
    def running(self, plugin: str, quiet: dict | None) -> Iterator[None]:
        try:
            if plugin == "nearfar":
                self.agent.start_afresh(quiet=quiet or {})
                self._wait_for_sharers([ALL_CPUS] * len(self.sharers))
            elif plugin == "peer":
                self._start_peer()
                self._wait_for_sharers([ALL_CPUS - {0}] * len(self.sharers))
            yield
        finally:
            self.guest.run("systemctl stop nearfar; systemctl stop peer || true")

    def _start_peer(self) -> None:
        # Its state and its log go to memory, which favours it.
        self.guest.write("/etc/peer/config.yaml", json.dumps(PEER_CONFIG))
        self.guest.run(
            "rm -rf /run/peer; mkdir /run/peer; "
            "systemd-run --unit=peer --collect -p StandardOutput=file:/run/peer/log /usr/local/bin/peer "
            "--config-file /etc/peer/config.yaml --state-dir /run/peer/state --pid-file /run/peer/pid"
        )


def _cpuset_on(node: int) -> dict[str, str]:
    """With no plugin, but nearfar's cpuset in the request: what pinning costs the runtime alone."""
    first = node * CPUS_PER_NODE
    return {"cpuset_cpus": f"{first}-{first + EXCLUSIVE_CPUS - 1}"}


def summarize(sharers: int, samples: dict[str, list[Sample]]) -> list[dict]:
    return [
        {
            "sharers": sharers,
            "plugin": plugin,
            "create_ms": round(statistics.median(sample.create_ms for sample in taken)),
            "total_ms": round(statistics.median(sample.total_ms for sample in taken)),
            "host_load": round(statistics.mean(sample.load for sample in taken), 1),
            "samples": [sample._asdict() for sample in taken],
        }
        for plugin, taken in samples.items()
    ]


def likely_ratios(ours: list[float], bare: list[float]) -> tuple[float, float]:
    """Bootstrap the ratio of medians, since emulated starts differ by a quarter from one to the next."""
    resample = random.Random(0).choices
    ratios = [
        statistics.median(resample(ours, k=len(ours))) / statistics.median(resample(bare, k=len(bare)))
        for _ in range(2000)
    ]
    cuts = statistics.quantiles(ratios, n=20)
    return cuts[0], cuts[-1]


def show(rows: list[dict]) -> None:
    by_plugin = {row["plugin"]: row for row in rows}
    click.echo(f"\n{rows[0]['sharers']} sharers     create   create + start   samples   host load")
    for row in rows:
        times = f"{row['create_ms']:>7} ms {row['total_ms']:>13} ms"
        click.echo(f"{row['plugin']:<11}{times} {len(row['samples']):>9} {row['host_load']:>11}")
    ours = by_plugin["nearfar"]
    for other in filter(None, map(by_plugin.get, ("no plugin", "cpuset only"))):
        low, high = likely_ratios(*([each["total_ms"] for each in row["samples"]] for row in (ours, other)))
        ratio = f"{ours['total_ms'] / other['total_ms']:.2f} (90% interval {low:.2f} to {high:.2f})"
        click.echo(f"create + start, nearfar / {other['plugin']}: {ratio}")
    if "peer" in by_plugin:
        click.echo(f"create, peer / nearfar: {by_plugin['peer']['create_ms'] / ours['create_ms']:.1f}")


@click.command()
@click.option("--peer", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A static binary.")
@click.option(
    "--sharers", "counts", type=click.IntRange(1), multiple=True, default=(20, 50), show_default=True
)
@click.option("--rounds", type=click.IntRange(1), default=6, show_default=True)
@click.option("--partitions", is_flag=True, help="Run nearfar at the quiet level processes.")
@click.option("--cpuset-only", is_flag=True, help="Also time a pinned container with no plugin.")
@click.option("--alternate", is_flag=True, help="Start on two NUMA nodes in turn, not always on one.")
def main(
    peer: Path | None,
    counts: tuple[int, ...],
    rounds: int,
    partitions: bool,
    cpuset_only: bool,
    alternate: bool,
) -> None:
    """Compare no plugin, nearfar and, given its binary, the topology-aware policy of nri-plugins."""
    asked = {"peer": peer, "cpuset only": cpuset_only}
    plugins = [plugin for plugin in SAMPLES_A_ROUND if asked.get(plugin, True)]
    with guest_for_this_run() as guest:
        if peer:
            guest.put(peer, "/usr/local/bin/peer")
        bench = Bench(guest, partitions, alternate)
        version = bench.kubelet.call("Version")
        results = {"runtime": f"{version.name} {version.version}", "host_cpus": os.cpu_count(), "rows": []}
        click.echo(f"{results['runtime']} under emulation, on a host with {os.cpu_count()} CPUs; medians")
        try:
            for count in sorted(counts):
                rows = summarize(count, bench.measure(count, plugins, rounds))
                show(rows)
                results["rows"] += rows
                RESULTS.parent.mkdir(parents=True, exist_ok=True)
                RESULTS.write_text(json.dumps(results, indent=1) + "\n")
        finally:
            bench.kubelet.remove_pods()


if __name__ == "__main__":
    main()
