"""A placement lasts through resizes, restarts and other writers."""

from tests.lab.host import eventually
from tests.lab.processes import ALL_CPUS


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


def test_a_placement_outlasts_a_reload_of_systemd(guest, kubelet, processes):
    """Either systemd leaves what was written behind its back, or the drift check writes it again."""
    pod = kubelet.run_pod("shop", driver="systemd", cpus=2.5)
    # The sharer comes first, so that its unit's cpuset is wider than the one in its cgroup.
    sharer, db = kubelet.run(pod, "web", cpus=0.5), kubelet.run(pod, "db", cpus=2)
    granted = processes.allowed(db)
    assert len(granted.cpus) == 2

    def placed():
        shared, exclusive = processes.all_allowed(sharer, db)
        assert (shared.cpus, exclusive) == (ALL_CPUS - granted.cpus, granted)
        assert guest.run(f"cat {processes.cgroup(db)}/cpu.max") == "max 100000\n"

    eventually(placed)
    # systemd writes cgroups after the reload has returned, and before it answers again.
    guest.run("systemctl daemon-reload && systemctl show --property=Version")
    eventually(placed)
