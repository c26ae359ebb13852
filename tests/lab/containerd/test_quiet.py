"""Quiet CPUs, by the word of a real kernel and a real irqbalance."""

import pytest

from tests.lab import quiet
from tests.lab.host import LabError, eventually
from tests.lab.processes import ALL_CPUS, ids

PARTITIONS = {"default": "processes", "allowed": "full"}


def assert_alone(guest, processes, container, count):
    def alone():
        cpus = processes.allowed(container).cpus
        assert len(cpus) == count
        assert quiet.processes_on(guest, cpus) == {container.pid}
        return cpus

    return eventually(alone)


def assert_moves(guest, processes, container, count, away_from):
    def has_left():
        now = assert_alone(guest, processes, container, count)
        assert not now & away_from
        return now

    return eventually(has_left)


def assert_as_before(guest, before):
    def restored():
        assert quiet.touched_files(guest) == before

    eventually(restored)


def test_a_partition_lasts_through_resizes_and_a_dead_agent(guest, kubelet, processes, agent):
    before = quiet.touched_files(guest)
    agent.configure(quiet=PARTITIONS)
    floater = kubelet.run(kubelet.run_pod("floater", "burstable"), "app", cpus=0.1)
    pod = kubelet.run_pod("shop", cpus=2.5)
    mate = kubelet.run(pod, "web", cpus=0.5)
    db = kubelet.run(pod, "db", cpus=2)
    cpus = assert_alone(guest, processes, db, 2)
    assert ids(guest.run(f"cat {processes.cgroup(floater)}/cpuset.cpus").strip()) == ALL_CPUS, "no write"
    with pytest.raises(LabError, match="Invalid argument"):
        guest.run(f"taskset -c {min(cpus)} true")
    assert (agent.entry(db.id)["quiet"]["level"], agent.entry(db.id)["warnings"]) == ("processes", [])

    kubelet.resize(db, cpus=3)
    assert assert_alone(guest, processes, db, 3) > cpus
    kubelet.resize(db, cpus=1)
    cpus = assert_alone(guest, processes, db, 1)

    agent.kill()
    late = kubelet.run(floater.pod, "late", cpus=0.1)
    assert processes.allowed(late).cpus == ALL_CPUS - cpus
    agent.start()
    assert assert_alone(guest, processes, db, 1) == cpus

    agent.configure()
    assert_as_before(guest, before)
    assert [each.cpus for each in processes.all_allowed(floater, mate, late)] == [ALL_CPUS - cpus] * 3


def test_partitions_are_undone_though_the_record_is_lost(guest, kubelet, processes, agent):
    before = quiet.touched_files(guest)
    agent.configure(quiet=PARTITIONS)
    db, cache = (kubelet.run(kubelet.run_pod(name, cpus=2), name, cpus=2) for name in ("db", "cache"))
    assert_alone(guest, processes, db, 2)
    assert_alone(guest, processes, cache, 2)
    agent.kill()
    kubelet.remove(cache)
    agent.start_afresh()
    assert_as_before(guest, before)


def test_a_partition_follows_a_move_and_hotplug_and_is_repaired(guest, kubelet, processes, agent):
    before = quiet.touched_files(guest)
    agent.configure(quiet=PARTITIONS)
    pod = kubelet.run_pod("shop", driver="cgroupfs", cpus=2, annotations={"nearfar/quiet": "full"})
    db = kubelet.run(pod, "db", cpus=2)
    first = assert_alone(guest, processes, db, 2)
    assert agent.entry(db.id)["quiet"]["level"] == "full"
    assert ids(guest.run("cat /sys/fs/cgroup/cpuset.cpus.isolated").strip()) == first

    drained = {"cpus": ",".join(map(str, first)), "taints": [{"key": "drain", "effect": "NoExecute"}]}
    agent.configure(quiet=PARTITIONS, zones=[drained])

    lost = max(assert_moves(guest, processes, db, 2, first))
    try:
        guest.run(f"echo 0 > /sys/devices/system/cpu/cpu{lost}/online")
        assert_moves(guest, processes, db, 2, {lost})
    finally:
        guest.run(f"echo 1 > /sys/devices/system/cpu/cpu{lost}/online")

    # An ancestor that withdraws the CPUs leaves it invalid.
    guest.run(f"echo > {db.pod.cgroup}/cpuset.cpus.exclusive")
    assert_alone(guest, processes, db, 2)
    kubelet.stop(db)
    assert_as_before(guest, before)


def test_a_partition_holds_the_child_cgroup_of_crun(guest, kubelet, processes, agent):
    before = quiet.touched_files(guest)
    agent.configure(quiet=PARTITIONS)
    db = kubelet.run(kubelet.run_pod("shop", handler="crun", cpus=2), "db", cpus=2)
    assert processes.cgroup(db).endswith(".scope/container")
    cpus = assert_alone(guest, processes, db, 2)
    assert (agent.entry(db.id)["quiet"]["level"], agent.entry(db.id)["warnings"]) == ("processes", [])

    kubelet.resize(db, cpus=3)
    assert assert_alone(guest, processes, db, 3) > cpus
    drained = {"cpus": ",".join(map(str, cpus)), "taints": [{"key": "drain", "effect": "NoExecute"}]}
    agent.configure(quiet=PARTITIONS, zones=[drained])
    assert_moves(guest, processes, db, 3, cpus)
    kubelet.stop(db)
    assert_as_before(guest, before)


def test_interrupts_keep_away_from_a_restarted_irqbalance_too(guest, kubelet, processes, agent):
    classes = {"awake": {"namespaces": ["*"], "resumeLatencyMicroseconds": 0}}
    agent.configure(quiet={"allowed": "interrupts"}, cpuClasses=classes)
    before = quiet.touched_files(guest)
    annotations = {"irq-load-balancing.crio.io": "disable", "cpu-c-states.crio.io": "max_latency:10"}
    pod = kubelet.run_pod("shop", cpus=4, annotations=annotations)
    db = kubelet.run(pod, "db", cpus=4)
    cpus = assert_alone(guest, processes, db, 4)
    latency = f"/sys/devices/system/cpu/cpu{min(cpus)}/power/pm_qos_resume_latency_us"

    def is_quiet():
        assert quiet.interrupts_on(guest, cpus) == set()
        assert quiet.touched_files(guest)[latency] == "10"
        assert agent.entry(db.id)["quiet"]["level"] == "interrupts"

    eventually(is_quiet)
    agent.kill()
    kubelet.remove(db)
    agent.start()
    assert_as_before(guest, before)

    def bans(wanted):
        assert quiet.banned_cpus(guest) == wanted

    try:
        quiet.start_irqbalance(guest)
        eventually(lambda: bans(set()))
        db = kubelet.run(pod, "db", cpus=4)
        cpus = processes.allowed(db).cpus
        latency = f"/sys/devices/system/cpu/cpu{min(cpus)}/power/pm_qos_resume_latency_us"
        eventually(lambda: bans(cpus))
        quiet.start_irqbalance(guest)
        eventually(lambda: bans(cpus))
        eventually(is_quiet)
        kubelet.stop(db)
        eventually(lambda: bans(set()))
    finally:
        quiet.stop_irqbalance(guest)


def test_a_claim_keeps_the_interrupts_that_irqbalance_was_told_to_leave_alone(
    guest, kubelet, processes, agent
):
    *_, banned, claimed = sorted(quiet.movable_interrupts(guest))
    agent.configure(quiet={"allowed": "interrupts", "claimableInterrupts": [str(claimed)]})
    annotations = {"irq-affinity.resource-policy.nri.io/pod": f"claim: [{claimed}]"}

    def bans(*wanted):
        assert quiet.banned_interrupts(guest) == set(wanted)

    try:
        quiet.start_irqbalance(guest, f"--banirq=0 --banirq={banned}")
        eventually(lambda: bans(0, banned))
        db = kubelet.run(kubelet.run_pod("shop", cpus=2, annotations=annotations), "db", cpus=2)
        eventually(lambda: bans(0, banned, claimed))
        assert quiet.movable_interrupts(guest)[claimed] == processes.allowed(db).cpus
        agent.kill()
        kubelet.remove(db)
        agent.start()
        eventually(lambda: bans(0, banned))
    finally:
        quiet.stop_irqbalance(guest)
