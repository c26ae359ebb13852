"""Time how long the values that systemd writes back stay in the cgroups, beside a live agent."""

import json
import shlex
import statistics
from collections import defaultdict
from pathlib import Path

import click

from tests.lab.guest import guest_for_this_run
from tests.lab.kubelet import StandInKubelet
from tests.lab.nearfar import Agent
from tests.lab.processes import Processes

PROBE = "/run/write_back_probe.py"


@click.command(help=__doc__)
@click.option("--sharers", default=3, show_default=True, help="Shared containers beside the exclusive one.")
@click.option("--rounds", default=20, show_default=True)
def main(sharers: int, rounds: int) -> None:
    times = defaultdict(list)
    with guest_for_this_run() as guest:
        agent, kubelet, processes = Agent(guest), StandInKubelet(guest), Processes(guest)
        guest.put(Path(__file__).with_name("write_back_probe.py"), PROBE)
        agent.start_afresh()
        try:
            pod = kubelet.run_pod("shop", cpus=2 + sharers / 10)
            # The sharers come first, so that systemd has cpusets for them with the exclusive CPUs.
            webs = [kubelet.run(pod, f"web-{number}", cpus=0.1) for number in range(sharers)]
            db = kubelet.run(pod, "db", cpus=2)
            files = [f"{processes.cgroup(web)}/cpuset.cpus" for web in webs]
            files += [f"{processes.cgroup(db)}/cpu.max"]
            # After a reload, work on one unit makes systemd write all those in its slice.
            unit = Path(processes.cgroup(db)).name
            for turn in range(rounds):
                guest.run("systemctl daemon-reload")
                trigger = f"systemctl set-property --runtime {unit} CPUWeight={50 + turn}"
                for name, seconds in json.loads(guest.run(shlex.join(["python3", PROBE, trigger, *files]))):
                    times[name].append(1000 * seconds)
        finally:
            kubelet.remove_pods()
            agent.stop()
    if not times:
        raise click.ClickException("systemd wrote nothing back")
    for name, each in sorted(times.items()):
        median, longest = statistics.median(each), max(each)
        click.echo(f"{name}: {len(each)} repairs, median {median:.0f} ms, longest {longest:.0f} ms")


if __name__ == "__main__":
    main()
