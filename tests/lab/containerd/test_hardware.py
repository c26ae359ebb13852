"""Hotplug, memory nodes, devices and quotas, on a real kernel."""

import json

import pytest

from tests.lab.host import eventually
from tests.lab.kubelet import BOUND
from tests.lab.processes import ALL_CPUS, ALL_NODES, holding
from tests.lab.qemu import NIC_NODE, NODE_MIB

CPUS = "/sys/devices/system/cpu"


@pytest.fixture
def hotplug(guest, agent):
    """Only the kernel's events can tell the agent of a change. Every CPU comes back afterwards."""
    agent.configure(rescanIntervalSeconds=3600)
    yield
    guest.run(f"echo on > {CPUS}/smt/control; for cpu in {CPUS}/cpu[1-9]*; do echo 1 > $cpu/online; done")

    def noticed():
        assert agent.status()["zones"][0]["cpus"] == "0-15"

    eventually(noticed)


@pytest.fixture
def macvlan(guest, kubelet):
    network = {"type": "macvlan", "master": "eth1", "ipam": {"type": "host-local", "subnet": "192.0.2.0/24"}}
    file = "/etc/cni/net.d/00-macvlan.conflist"
    guest.write(file, json.dumps({"cniVersion": "1.0.0", "name": "near", "plugins": [network]}))

    def loaded():
        conditions = kubelet.call("Status").conditions.all
        assert any(condition.type == "NetworkReady" and condition.holds for condition in conditions)

    eventually(loaded)
    yield
    kubelet.remove_pods()
    guest.run(f"rm {file}")


def test_an_offline_cpu_is_replaced_and_returns_to_the_sharers(guest, kubelet, processes, hotplug):
    pod = kubelet.run_pod("shop", cpus=3.5)
    web, db, cache = kubelet.run(pod, "web", 0.5), kubelet.run(pod, "db", 1), kubelet.run(pod, "cache", 2)
    [lost], bystander = (allowed.cpus for allowed in processes.all_allowed(db, cache))

    guest.run(f"echo 0 > {CPUS}/cpu{lost}/online")

    def replaced():
        shared, new, unmoved = (allowed.cpus for allowed in processes.all_allowed(web, db, cache))
        assert len(new) == 1
        assert not new & (bystander | {lost})
        assert unmoved == bystander
        assert shared == ALL_CPUS - new - bystander - {lost}
        return new

    replacement = eventually(replaced)

    guest.run(f"echo 1 > {CPUS}/cpu{lost}/online")

    processes.wait_for(web, cpus=ALL_CPUS - replacement - bystander)
    assert processes.allowed(db).cpus == replacement


def test_switching_smt_off_and_on(guest, kubelet, processes, hotplug):
    first_threads = {cpu for cpu in ALL_CPUS if cpu % 2 == 0}
    pod = kubelet.run_pod("shop", cpus=2.5)
    db = kubelet.run(pod, "db", cpus=2)
    [kept] = processes.allowed(db).cpus & first_threads

    guest.run(f"echo off > {CPUS}/smt/control")

    def made_whole():
        cpus = processes.allowed(db).cpus
        assert len(cpus) == 2
        assert kept in cpus
        assert cpus < first_threads
        return cpus

    exclusive = eventually(made_whole)
    # Started now, its cpuset lacks the offline threads, so the kernel alone cannot widen it.
    web = kubelet.run(pod, "web", cpus=0.5)
    assert processes.allowed(web).cpus == first_threads - exclusive

    guest.run(f"echo on > {CPUS}/smt/control")

    processes.wait_for(web, cpus=ALL_CPUS - exclusive)
    assert processes.allowed(db).cpus == exclusive


def test_a_macvlan_draws_its_container_to_the_node_of_the_nic(kubelet, processes, agent, macvlan):
    # An exclusive container does not move for a late answer, and the usual wait is short for emulation.
    agent.configure(devices={"waitSeconds": 20})
    router = kubelet.run(
        kubelet.run_pod("router", annotations=BOUND, network="POD", cpus=2), "router", cpus=2
    )

    allowed = processes.allowed(router)
    assert allowed.nodes == allowed.mems == {NIC_NODE}
    assert "192.0.2." in kubelet.execute(router, "ip address show eth0")


def test_a_bound_container_fills_a_limit_above_one_node_without_a_kill(guest, kubelet, processes):
    used = NODE_MIB + 128
    pod = kubelet.run_pod("big", annotations=BOUND, cpus=1)
    big = kubelet.run(pod, "big", cpus=1, memory_mib=used + 32, script=holding(used))
    allowed = processes.allowed(big)
    assert allowed.nodes < allowed.mems < ALL_NODES

    def filled():
        assert processes.anonymous_mib(big).total() >= used

    eventually(filled, interval=2)
    assert "oom_kill 0\n" in guest.run(f"cat {processes.cgroup(big)}/memory.events")


def test_a_busy_exclusive_container_is_never_throttled(guest, kubelet, processes):
    pod = kubelet.run_pod("busy", cpus=1)
    guest.run(f"systemctl set-property --runtime $(basename {pod.cgroup}) CPUQuota=100%")
    # It counts from its own first step, since the runtime's set-up ran under the quota.
    count = "grep nr_throttled /sys/fs/cgroup/cpu.stat"
    spin = "until read _ used < /sys/fs/cgroup/cpu.stat && [ $used -gt $((began + 3000000)) ]; do :; done"
    script = f"{count}; read _ began < /sys/fs/cgroup/cpu.stat; {spin}; {count}; exec sleep inf"
    busy = kubelet.run(pod, "busy", cpus=1, script=script)

    def spun():
        counts = processes.output(busy).splitlines()
        assert len(counts) == 2
        return counts

    before, after = eventually(spun, interval=2)
    assert before.startswith("nr_throttled")
    assert after == before
    assert guest.run(f"cat {processes.cgroup(busy)}/cpu.max {pod.cgroup}/cpu.max") == "max 100000\n" * 2
