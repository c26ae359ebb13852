"""The other ways to apply a decision, and giving everything back."""

import re

from tests.lab.host import eventually
from tests.lab.processes import ALL_CPUS, ALL_NODES, ids


def test_apply_runtime_changes_neighbours_through_the_runtime(kubelet, processes, agent):
    agent.configure(apply="runtime")
    pod = kubelet.run_pod("shop", cpus=2.5)
    sharer, db = kubelet.run(pod, "web", cpus=0.5), kubelet.run(pod, "db", cpus=2)

    shared, exclusive = processes.all_allowed(sharer, db)
    assert len(exclusive.cpus) == 2
    assert shared.cpus == ALL_CPUS - exclusive.cpus
    assert ids(kubelet.stored_cpus(sharer)) == shared.cpus

    kubelet.stop(db)
    processes.wait_for(sharer, cpus=ALL_CPUS)


def test_apply_observe_decides_but_changes_nothing(kubelet, processes, agent):
    agent.configure(apply="observe")
    db = kubelet.run(kubelet.run_pod("shop", cpus=2), "db", cpus=2)

    assert len(ids(agent.entry(db.id)["exclusive"])) == 2
    assert processes.allowed(db) == (ALL_CPUS, ALL_NODES)


def test_release_unpins_and_restores_the_quota_for_good(guest, kubelet, processes):
    db = kubelet.run(kubelet.run_pod("shop", cpus=2), "db", cpus=2)
    assert len(processes.allowed(db).cpus) == 2

    guest.run("nearfar release")

    assert processes.allowed(db) == (ALL_CPUS, ALL_NODES)
    assert guest.run(f"cat {processes.cgroup(db)}/cpu.max") == "200000 100000\n"
    kubelet.resize(db, cpus=2, memory_mib=96)
    assert processes.allowed(db) == (ALL_CPUS, ALL_NODES)

    guest.run("nearfar release --undo")

    def pinned_again():
        assert len(processes.allowed(db).cpus) == 2

    eventually(pinned_again)


def test_apply_release_undoes_only_what_the_agent_pinned(guest, kubelet, processes, agent):
    pod = kubelet.run_pod("shop", cpus=2)
    guest.run(f"systemctl set-property --runtime $(basename {pod.cgroup}) CPUQuota=200%")
    db = kubelet.run(pod, "db", cpus=2)
    folder = processes.cgroup(db)
    read_quotas = f"cat {folder}/cpu.max {pod.cgroup}/cpu.max"
    assert guest.run(read_quotas) == "max 100000\n" * 2

    agent.configure(apply="observe")
    late = kubelet.run(kubelet.run_pod("late", cpus=0.5), "web", cpus=0.5)
    assert agent.status()["agent"]["leftover_pins"] == 1
    assert "has left containers pinned: 1" in guest.run("nearfar doctor")

    agent.configure(apply="release")

    def is_undone():
        status = agent.status()
        assert status["agent"]["ready"]
        assert (status["agent"]["leftover_pins"], status["warnings"]) == (0, [])
        assert '"has_pinned":false' in guest.run("cat /run/nearfar/record.json")

    eventually(is_undone)
    assert (agent.status()["agent"]["apply"], len(ids(agent.entry(db.id)["exclusive"]))) == ("release", 2)
    assert guest.run(read_quotas) == "200000 100000\n" * 2
    assert guest.run(f"cat {processes.cgroup(late)}/cpuset.cpus").strip() == ""
    kubelet.resize(db, cpus=2, memory_mib=96)
    assert processes.allowed(db) == (ALL_CPUS, ALL_NODES)

    guest.run(f"echo 3 > {folder}/cpuset.cpus")
    agent.stop()
    agent.start()
    is_undone()
    assert processes.allowed(db).cpus == ids("3")

    agent.configure(apply="cgroup")

    def pinned_again():
        exclusive, shared = processes.all_allowed(db, late)
        assert (len(exclusive.cpus), shared.cpus) == (2, ALL_CPUS - exclusive.cpus)

    eventually(pinned_again)


def test_doctor_finds_nothing_wrong_with_the_node(guest, kubelet):
    version = kubelet.call("Version").version

    report = guest.run("nearfar doctor")

    assert "containerd " + re.match(r"v?([\d.]+)", version)[1] in report
    assert "Failures: 0. Warnings: 0." in report
