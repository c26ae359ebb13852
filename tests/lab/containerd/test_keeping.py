"""A placement lasts through resizes, restarts and other writers."""

import pytest

from tests.lab.host import eventually
from tests.lab.processes import ALL_CPUS, ALL_NODES, parse_allowed


def test_a_resize_keeps_the_cpuset(kubelet, processes, agent, driver):
    # The runtime's stored cpuset of the sharer goes stale, and no repair may hide its return.
    agent.configure(driftIntervalSeconds=3600)
    pod = kubelet.run_pod("shop", driver=driver, cpus=2.5)
    sharer = kubelet.run(pod, "web", cpus=0.5)
    db = kubelet.run(pod, "db", cpus=2)
    before = processes.all_allowed(sharer, db)
    assert before[0].cpus == ALL_CPUS - before[1].cpus

    kubelet.resize(sharer, cpus=0.7, memory_mib=96)
    kubelet.resize(db, cpus=2, memory_mib=96)
    assert processes.all_allowed(sharer, db) == before

    kubelet.resize(db, cpus=3, memory_mib=96)
    grown = processes.allowed(db).cpus
    assert len(grown) == 3
    assert grown > before[1].cpus
    processes.wait_for(sharer, cpus=ALL_CPUS - grown)


def test_killing_the_agent_and_restarting_containerd_move_nobody(guest, kubelet, processes, agent):
    pod = kubelet.run_pod("shop", cpus=3.5)
    other = kubelet.run_pod("cache", driver="cgroupfs", cpus=2)
    sharer = kubelet.run(pod, "web", cpus=0.5)
    # One that leaves again, so that placing the others anew would give another answer.
    passer_by = kubelet.create(other, "setup", cpus=2)
    residents = [kubelet.run(pod, "db", cpus=3), kubelet.run(other, "cache", cpus=2)]
    kubelet.remove(passer_by)
    db, cache = processes.all_allowed(*residents)
    processes.wait_for(sharer, cpus=ALL_CPUS - db.cpus - cache.cpus)
    before = processes.all_allowed(sharer, *residents)

    def nobody_moved():
        assert agent.rebalance() == []
        assert len(agent.status()["containers"]) == 3
        assert agent.status()["moves"] == []
        assert processes.all_allowed(sharer, *residents) == before

    # Without its record too, so that only the cgroups can tell it where everyone is.
    agent.kill()
    guest.run("find /run/nearfar -maxdepth 1 -type f -delete")
    agent.start()
    nobody_moved()

    guest.run("systemctl restart containerd")
    agent.wait_until_ready()
    nobody_moved()

    newcomer = processes.allowed(kubelet.run(pod, "late", cpus=1))
    assert len(newcomer.cpus) == 1
    assert newcomer.cpus < before[0].cpus


def test_containers_that_start_without_the_agent_are_placed_later(kubelet, processes, agent):
    agent.stop()
    pod = kubelet.run_pod("shop", cpus=2.5)
    sharer, db = kubelet.run(pod, "web", cpus=0.5), kubelet.run(pod, "db", cpus=2)
    assert processes.allowed(db).cpus == ALL_CPUS

    agent.start()

    def placed():
        shared, exclusive = processes.all_allowed(sharer, db)
        assert len(exclusive.cpus) == 2
        assert shared.cpus == ALL_CPUS - exclusive.cpus

    eventually(placed)


def test_drift_is_repaired(guest, kubelet, processes):
    db = kubelet.run(kubelet.run_pod("shop", cpus=2), "db", cpus=2)
    granted = processes.allowed(db)
    assert len(granted.cpus) == 2

    guest.run(f"cd {processes.cgroup(db)}; echo 0-15 > cpuset.cpus; echo 0-3 > cpuset.mems")

    processes.wait_for(db, cpus=granted.cpus, mems=granted.mems)


def make_systemd_write_back(guest, kubelet, member, trigger):
    """A reload alone writes nothing. systemd does that when it next has work on a unit in the same pod."""
    guest.run("systemctl daemon-reload")
    if trigger == "start":
        kubelet.run(member.pod, "late", cpus=0.1)
    else:
        guest.run(f"systemctl set-property --runtime {scope_of(member).rpartition('/')[2]} CPUWeight=77")
    # It writes cgroups after a call has returned, and before it answers the next.
    guest.run("systemctl show --property=Version")


def scope_of(container):
    """crun keeps the processes in a child of this."""
    return f"{container.pod.cgroup}/cri-containerd-{container.id}.scope"


@pytest.mark.parametrize("trigger", ["start", "property"])
@pytest.mark.parametrize("handler", ["runc", "crun"])
def test_what_systemd_writes_back_is_repaired_at_once(guest, kubelet, processes, agent, handler, trigger):
    agent.configure(driftIntervalSeconds=3600)
    pod = kubelet.run_pod("shop", handler=handler, cpus=2.6, annotations={"nearfar/pin-memory": "true"})
    # The sharer comes first, so that its unit's cpuset has the CPUs that become exclusive.
    sharer = kubelet.run(pod, "web", cpus=0.5)
    db = kubelet.run(pod, "db", cpus=2)
    granted = processes.allowed(db)
    assert (len(granted.cpus), granted.mems) == (2, granted.nodes)
    before = processes.all_allowed(sharer, db)
    agent.clear_log()

    make_systemd_write_back(guest, kubelet, sharer, trigger)

    def repaired():
        assert processes.all_allowed(sharer, db) == before
        assert guest.run(f"cat {scope_of(db)}/cpu.max") == "max 100000\n"

    agent.wait_for_log("repaired cpusets")
    eventually(repaired)


@pytest.mark.parametrize("handler", ["runc", "crun"])
def test_what_systemd_writes_back_without_the_agent_narrows_nobody(guest, kubelet, processes, agent, handler):
    pod = kubelet.run_pod("shop", handler=handler, cpus=2.6, annotations={"nearfar/pin-memory": "true"})
    large = kubelet.run(kubelet.run_pod("large", cpus=12), "large", cpus=12)
    sharer = kubelet.run(pod, "web", cpus=0.5, script="grep _allowed_list /proc/self/status; exec sleep inf")

    def first_sight():
        output = processes.output(sharer)
        assert "Mems_allowed_list" in output
        return parse_allowed(output)[0]

    assert eventually(first_sight).cpus == ALL_CPUS - processes.allowed(large).cpus
    kubelet.remove(large)
    processes.wait_for(sharer, cpus=ALL_CPUS)
    db = kubelet.run(pod, "db", cpus=2)
    granted = processes.allowed(db)
    assert granted.mems == granted.nodes

    agent.kill()
    # This stands for the agent, which widens a container whose nodes run out of memory.
    guest.run(f"echo 0-3 | tee $(find {scope_of(db)} -name cpuset.mems)")
    make_systemd_write_back(guest, kubelet, sharer, "property")

    assert guest.run(f"cat {scope_of(db)}/cpu.max") == "200000 100000\n", "systemd has written back"
    shared, exclusive = processes.all_allowed(sharer, db)
    assert exclusive == (granted.cpus, ALL_NODES)
    assert shared.cpus >= ALL_CPUS - granted.cpus
