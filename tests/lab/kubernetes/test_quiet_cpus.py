"""Quiet CPUs from the chart, under a real kubelet and beside a real irqbalance."""

import json

import pytest

from tests.lab import quiet
from tests.lab.host import LabError
from tests.lab.kubernetes.cluster import AGENT, SYSTEM, soon
from tests.lab.kubernetes.workloads import container, placement, pod
from tests.lab.processes import ALL_CPUS

CALM = placement(db={"nodeName": "numa/2"}) | {"nearfar/quiet": "interrupts"}
# The lab confines the guest's services, ssh included, to CPU 0. This frees a shell as on any other host.
AS_HOST_PROCESS = "echo $$ > /sys/fs/cgroup/cgroup.procs"


@pytest.fixture
def bystander(guest):
    """The pid of a host process that may use every CPU."""
    pid = int(guest.run(f"{AS_HOST_PROCESS}; sleep 3600 < /dev/null > /dev/null 2>&1 & echo $!"))
    yield pid
    guest.run(f"kill {pid}")
    quiet.stop_irqbalance(guest)


def run_agent_on(cluster, selector):
    patch = [{"op": "add", "path": "/spec/template/spec/nodeSelector", "value": selector}]
    cluster.kubectl(SYSTEM, "patch", "daemonset/nearfar", "--type=json", "--patch", json.dumps(patch))


def kill_agent_for_good(cluster):
    """It is frozen first, so that it never hears the kubelet's SIGTERM."""
    pid = cluster.guest.run("pgrep -xo nearfar").strip()
    cluster.guest.run(f"kill -STOP {pid}")
    run_agent_on(cluster, {"no-such": "node"})

    def is_being_deleted():
        assert cluster.pod(AGENT)["metadata"].get("deletionTimestamp")

    def gone():
        assert not cluster.kubectl(SYSTEM, "get", "pods", "--selector", AGENT, "--output=name")

    soon(is_being_deleted)
    cluster.guest.run(f"kill -KILL {pid}")
    soon(gone)


def test_quiet_cpus_hold_without_the_agent_and_an_uninstall_puts_everything_back(cluster, bystander):
    guest, interrupts = cluster.guest, quiet.movable_interrupts(cluster.guest)
    # Each may use NUMA node 2, so the agent must move them all, and they have different values to go back to.
    guest.run("; ".join(f"echo {n % 4},8-11 > /proc/irq/{n}/smp_affinity_list" for n in interrupts))
    guest.run(f"{AS_HOST_PROCESS}; for cpu in 8 9 10 11; do taskset -c $cpu true; done")
    assert bystander in quiet.processes_on(guest, {8, 9, 10, 11})
    before = quiet.touched_files(guest)

    cluster.values["config"] |= {"quiet": {"allowed": "interrupts"}}
    cluster.helm("install")
    soon(cluster.ready_agent)
    cluster.apply(pod("calm", container("db", exclusive=2), annotations=CALM))
    soon(lambda: cluster.pod("app=calm"))
    cpus, pid = cluster.allowed()["calm/db"], int(cluster.read("calm/db", "cgroup.procs"))
    assert len(cpus) == 2 and cpus < {8, 9, 10, 11}

    def is_quiet():
        assert quiet.processes_on(guest, cpus) == {pid}
        assert quiet.interrupts_on(guest, cpus) == set()
        with pytest.raises(LabError, match="Invalid argument"):
            guest.run(f"{AS_HOST_PROCESS}; taskset -c {min(cpus)},{max(cpus)} true")

    def is_reported():
        [calm] = [item for item in cluster.status()["containers"] if item["pod"] == "calm"]
        assert calm["quiet"]["level"] == "interrupts"

    soon(is_reported)
    is_quiet()
    assert any("user.nearfar.partition" in name for name in quiet.touched_files(guest)), "it has left no mark"
    steered = quiet.movable_interrupts(guest)

    def is_balanced_around_them():
        assert quiet.banned_cpus(guest) == cpus
        assert quiet.movable_interrupts(guest) != steered, "irqbalance has moved nothing yet"
        is_quiet()

    quiet.start_irqbalance(guest)
    soon(is_balanced_around_them)

    selector = cluster.ready_agent()["spec"].get("nodeSelector", {})
    kill_agent_for_good(cluster)
    cluster.apply(pod("late", container("app")))
    soon(lambda: cluster.pod("app=late"))
    assert cluster.read("late/app", "cpuset.cpus") == "", "no agent has placed it"
    assert cluster.allowed() == {"calm/db": cpus, "late/app": ALL_CPUS - cpus}
    is_balanced_around_them()

    # Once its ban is lifted, irqbalance would make moves of its own.
    quiet.stop_irqbalance(guest)
    run_agent_on(cluster, selector)
    soon(cluster.ready_agent)
    is_quiet()
    cluster.plane.helm("uninstall", "nearfar", SYSTEM, "--timeout=10m")
    assert quiet.touched_files(guest) == before
    assert cluster.allowed() == {"calm/db": ALL_CPUS, "late/app": ALL_CPUS}
    assert cluster.read("calm/db", "cpu.max") == "200000 100000"
