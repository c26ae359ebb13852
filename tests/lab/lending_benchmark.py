"""Measure what batch work gets of a lender's idle CPU, and how long the lender then waits for it."""

import json
import statistics
from pathlib import PurePosixPath

import click

from tests.lab.guest import guest_for_this_run
from tests.lab.host import LAB
from tests.lab.kubelet import StandInKubelet
from tests.lab.nearfar import Agent
from tests.lab.processes import ALL_CPUS, Processes

CASES = {"no borrower": 0, "three busy borrowers": 3}
# As the kubelet sets them: for a pod that requests one CPU, and for all BestEffort pods together.
POD_WEIGHT, BEST_EFFORT_WEIGHT = 39, 1


def show(case: str, rounds: list[dict]) -> None:
    waits = [1000 * x for each in rounds for x in each["waits"]]
    share = sum(x["borrowed"] for x in rounds) / sum(x["idle"] for x in rounds)
    cuts = statistics.quantiles(waits, n=100)
    click.echo(
        f"{case}: batch got {share:.1%} of the idle time; the wait of {len(waits)} requests in ms: "
        f"mean {statistics.mean(waits):.3f}, median {cuts[49]:.3f}, p90 {cuts[89]:.3f}, p99 {cuts[98]:.3f}"
    )


@click.command()
@click.option("--rounds", type=click.IntRange(1), default=4, show_default=True)
@click.option("--requests", type=click.IntRange(100), default=1000, show_default=True, help="In each round.")
def main(rounds: int, requests: int) -> None:
    """The cases take turns, so that a change in the host's load falls on both."""
    with guest_for_this_run() as guest:
        agent, kubelet, processes = Agent(guest), StandInKubelet(guest), Processes(guest)
        agent.start_afresh()
        try:
            batch = kubelet.run(
                kubelet.run_pod("batch", "besteffort", driver="cgroupfs"), "main", 0, memory_mib=0
            )
            pod = kubelet.run_pod("service", annotations={"nearfar/lend": "true"}, driver="cgroupfs", cpus=1)
            service = kubelet.run(pod, "main", 1)
            [cpu] = processes.allowed(service).cpus
            processes.wait_for(batch, ALL_CPUS)
            guest.run(
                f"echo {POD_WEIGHT} > {pod.cgroup}/cpu.weight; "
                f"echo {BEST_EFFORT_WEIGHT} > {PurePosixPath(batch.pod.cgroup).parent}/cpu.weight"
            )
            probe = f"python3 -IS - {processes.cgroup(service)} {processes.cgroup(batch)} {cpu}"
            source, found = (LAB / "lending_probe.py").read_bytes(), {case: [] for case in CASES}
            for _ in range(rounds):
                for case, spinners in CASES.items():
                    found[case].append(json.loads(guest.run(f"{probe} {spinners} {requests}", stdin=source)))
        finally:
            kubelet.remove_pods()
            agent.stop()
    for case, each in found.items():
        show(case, each)


if __name__ == "__main__":
    main()
