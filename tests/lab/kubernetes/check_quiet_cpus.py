"""Quiet CPUs from the chart, under a real kubelet. It needs a cluster of its own, so it runs only by name."""

import pytest

from tests.lab import quiet
from tests.lab.host import LabError
from tests.lab.kubernetes.cluster import SYSTEM, ids, soon
from tests.lab.kubernetes.workloads import container, pod


def test_quiet_cpus_hold_without_the_agent_and_an_uninstall_puts_everything_back(cluster):
    guest = cluster.guest
    before = quiet.touched_files(guest)
    cluster.values["config"] |= {"quiet": {"allowed": "interrupts"}}
    cluster.helm("install")
    soon(cluster.ready_agent)
    cluster.apply(pod("calm", container("db", exclusive=2), annotations={"nearfar/quiet": "interrupts"}))
    soon(lambda: cluster.pod("app=calm"))
    cpus = cluster.allowed()["calm/db"]

    def is_quiet():
        [calm] = [item for item in cluster.status()["containers"] if item["pod"] == "calm"]
        assert calm["quiet"]["level"] == "interrupts"
        assert quiet.processes_on(guest, cpus) == {int(cluster.read("calm/db", "cgroup.procs"))}
        assert quiet.interrupts_on(guest, cpus) == set()

    def is_banned():
        assert quiet.banned_cpus(guest) == cpus

    soon(is_quiet)
    with pytest.raises(LabError, match="Invalid argument"):
        guest.run(f"taskset -c {min(cpus)} true")
    try:
        quiet.start_irqbalance(guest)
        soon(is_banned)
        soon(is_quiet)
    finally:
        quiet.stop_irqbalance(guest)
    # irqbalance has moved the interrupts that the agent had no need to touch.
    untouched = {path for path, value in before.items() if "affinity_list" in path and not ids(value) & cpus}

    killed = guest.run("pgrep -xo nearfar").strip()
    guest.run(f"kill -KILL {killed}")

    def restarted():
        assert cluster.ready_agent()["status"]["containerStatuses"][0]["restartCount"] == 1
        is_quiet()

    soon(restarted)
    cluster.plane.helm("uninstall", "nearfar", SYSTEM, "--timeout=10m")
    after = quiet.touched_files(guest)
    assert {path for path in before | after if before.get(path) != after.get(path)} <= untouched
