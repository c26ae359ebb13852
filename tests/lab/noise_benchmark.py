"""Measure how long a busy exclusive container waits for its CPU beside a busy host, at each quiet level."""

import json
from functools import partial
from pathlib import Path

import click

from tests.lab.benchmark import Bench
from tests.lab.guest import guest_for_this_run
from tests.lab.host import CHECKOUT, eventually
from tests.lab.processes import ALL_CPUS

RESULTS = CHECKOUT / "build/bench/noise.json"
LEVELS = ("none", "processes", "interrupts", "full")
HOST_PROCESSES = 32
# It runs in the guest, and prints what changed for the container's process without the load and with it.
_PROBE = """
import json, os, re, signal, sys, time
pid, seconds, count = map(int, sys.argv[1:])

def counters():
    ran, waited, _ = map(int, open(f"/proc/{pid}/schedstat").read().split())
    switches = re.search(r"nonvoluntary_ctxt_switches:\\s*(\\d+)", open(f"/proc/{pid}/status").read())
    return time.monotonic(), waited / 1e6, int(switches[1])

def measure():
    before = counters()
    time.sleep(seconds)
    took, waited, switches = (now - then for now, then in zip(counters(), before))
    return {"wait_ms_a_second": waited / took, "switches_a_second": switches / took}

idle, children, (go, tell) = measure(), [], os.pipe()
for _ in range(count):
    if not (child := os.fork()):
        os.read(go, 1)
        while True:
            pass
    children.append(child)
try:
    os.write(tell, bytes(count))
    time.sleep(2)
    loaded = measure()
finally:
    for child in children:
        os.kill(child, signal.SIGKILL)
print(json.dumps({"idle": idle, "loaded": loaded}))
"""


def _wait_for_peer(bench: Bench) -> None:
    """It is ready once it keeps a new container off its reserved CPU."""
    probe = bench.kubelet.create(bench.shared_pod, "probe", 0.1)
    cpus = bench.kubelet.stored_cpus(probe)
    bench.kubelet.remove(probe)
    assert cpus


def measure(bench: Bench, plugin: str, level: str, seconds: int) -> dict:
    with bench.running(plugin, quiet={"default": level} if level else None):
        if plugin == "peer":
            eventually(partial(_wait_for_peer, bench))
        busy = bench.kubelet.run(
            bench.exclusive_pod, f"busy-{len(bench.exclusive_pod.attempts)}", 1, script="while :; do :; done"
        )
        assert len(bench.processes.allowed(busy).cpus) == (len(ALL_CPUS) if plugin == "no plugin" else 1)
        if level:
            assert bench.agent.entry(busy.id)["quiet"]["level"] == level
        found = bench.guest.run(f"python3 -IS - {busy.pid} {seconds} {HOST_PROCESSES}", stdin=_PROBE.encode())
        bench.kubelet.remove(busy)
    return {"plugin": plugin, "level": level, **json.loads(found)}


@click.command()
@click.option("--peer", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="A static binary.")
@click.option("--seconds", type=click.IntRange(1), default=10, show_default=True)
def main(peer: Path | None, seconds: int) -> None:
    """Compare no plugin, each level and, given its binary, the topology-aware policy of nri-plugins."""
    cases = [("no plugin", ""), *[("peer", "")] * bool(peer), *(("nearfar", level) for level in LEVELS)]
    with guest_for_this_run() as guest:
        if peer:
            guest.put(peer, "/usr/local/bin/peer")
        bench, rows = Bench(guest), []
        click.echo(f"{'Each second':<22}{'idle host':>28}{'busy host':>28}")
        try:
            for plugin, level in cases:
                rows.append(row := measure(bench, plugin, level, seconds))
                cells = (
                    "{wait_ms_a_second:>9.2f} ms {switches_a_second:>6.1f} switches".format(**row[host])
                    for host in ("idle", "loaded")
                )
                click.echo(f"{plugin + ' ' + level:<22}{''.join(cells)}")
        finally:
            bench.kubelet.remove_pods()
        RESULTS.parent.mkdir(parents=True, exist_ok=True)
        RESULTS.write_text(json.dumps(rows, indent=1) + "\n")


if __name__ == "__main__":
    main()
