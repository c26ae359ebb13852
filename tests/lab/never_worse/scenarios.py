"""What happens on a node. Each function drives one run, and returns what the kernel says at its end."""

import json

import pytest
from grpclib import GRPCError

from tests.lab.host import eventually
from tests.lab.kubelet import BOUND, Pod
from tests.lab.never_worse.comparison import Outcome
from tests.lab.never_worse.machine import Machine
from tests.lab.never_worse.workload import Workload
from tests.lab.qemu import NODE_MIB

# Above memory.migrateLimitMiB, so that no migration can hide a wrong choice of CPUs.
LARGE_MIB = 272
SMALL_MIB = 128
# This leaves the node above memory.pressurePercent, but with too little room for the file.
FREE_MIB = 150
FILE_MIB = 224
# A Guaranteed container of so many CPUs gets no exclusive one.
SHARED = 2.5
# The kernel accepts no period above a second.
BAD_PERIOD = 2_000_000
# systemd writes cgroups after it has answered, and before it answers again.
LET_SYSTEMD_WRITE = "systemctl show --property=Version"


def first_install_over_running_containers(machine: Machine) -> Outcome:
    machine.stop_agent()
    pod = machine.run_pod(cpus=6.5)
    machine.run(pod, "web", SHARED)
    db, cache = machine.run(pod, "db", 2, memory_mib=400), machine.run(pod, "cache", 2, memory_mib=200)
    db.take_on(1, LARGE_MIB)
    cache.take_on(2, SMALL_MIB)
    machine.start_agent()
    machine.wait_until_exclusive(db, cache)
    return machine.outcome_once_cpus_are_back()


def resize_from_shared_to_exclusive(machine: Machine) -> Outcome:
    machine.start_agent()
    db = machine.run(machine.run_pod(cpus=3), "db", SHARED, memory_mib=400)
    db.take_on(1, LARGE_MIB)
    machine.resize(db, 3)
    machine.wait_until_exclusive(db)
    return machine.outcome()


def page_cache_beside_a_full_node(machine: Machine) -> Outcome:
    machine.start_agent()
    db = machine.run(machine.run_pod(cpus=2), "db", 2, memory_mib=400)
    machine.fill(machine.home_of(db), FREE_MIB)
    db.read_file(FILE_MIB)
    db.read_file(FILE_MIB)
    return machine.outcome()


def page_cache_of_a_bound_container(machine: Machine) -> Outcome:
    machine.start_agent()
    db = machine.run(machine.run_pod(cpus=2, annotations=BOUND), "db", 2, memory_mib=400)
    home = machine.home_of(db)
    db.bound_to = {home}
    if machine.agent:
        assert db.read().mems == {home}
    machine.fill(home, FREE_MIB)
    db.read_file(FILE_MIB)

    def read_again():
        db.forgive_refaults()
        db.read_file(FILE_MIB)

    # The agent can only widen it once it has seen it thrash.
    return machine.outcome_once(
        lambda outcome: not any(each.refaulted_mib for each in outcome.containers.values()), read_again
    )


def new_container_beside_a_full_node(machine: Machine) -> Outcome:
    machine.start_agent()
    pod = machine.run_pod(cpus=2)
    scout = machine.run(pod, "scout", 2, memory_mib=200)
    first_choice = machine.home_of(scout)
    machine.remove(scout)
    machine.fill(first_choice)
    machine.let_agent_see_memory()
    db = machine.run(pod, "db", 2, memory_mib=200)
    machine.wait_until_exclusive(db)
    db.take(SMALL_MIB)
    return machine.outcome()


def shrink_that_fails(machine: Machine) -> Outcome:
    machine.start_agent()
    db = machine.run(machine.run_pod(cpus=4, handler="runc"), "db", 4)
    return _fail_to_resize(machine, db, to=1)


def growth_that_fails(machine: Machine) -> Outcome:
    machine.start_agent()
    pod = machine.run_pod(cpus=10.5)
    machine.run(pod, "web", SHARED)
    return _fail_to_resize(machine, machine.run(pod, "db", 4), to=8)


def _fail_to_resize(machine: Machine, db: Workload, to: int) -> Outcome:
    machine.wait_until_exclusive(db)
    with pytest.raises(GRPCError, match=r"cpu\.max"):
        machine.resize(db, to, period=BAD_PERIOD)
    machine.let_agent_check()
    return machine.outcome_once_cpus_are_back()


def start_that_fails(machine: Machine) -> Outcome:
    machine.start_agent()
    pod = machine.run_pod(cpus=10.5, handler="runc")
    machine.run(pod, "web", SHARED)
    with pytest.raises(GRPCError, match="no-such-program"):
        machine.kubelet.run(pod, "db", 8, program="no-such-program", script="true")
    return machine.outcome_once_cpus_are_back()


def move_to_the_other_socket(machine: Machine) -> Outcome:
    return _move(machine, bound=False)


def move_of_a_bound_container(machine: Machine) -> Outcome:
    return _move(machine, bound=True)


def _move(machine: Machine, bound: bool) -> Outcome:
    """From node 1 to node 2. Its limit needs two nodes, so the kernel would map the nodes 0-1 to 2-3."""

    def on_nodes(*numbers: str) -> dict:
        return {"matchExpressions": [{"key": "numa", "operator": "In", "values": numbers}]}

    def arrived():
        assert db.read().runs_on == {2}

    affinity = {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [on_nodes("1", "2")]},
        "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": on_nodes("1")}],
    }
    annotations = {"nearfar/placement": json.dumps({"db": {"nodeAffinity": affinity}})}
    machine.start_agent()
    pod = machine.run_pod(cpus=2, annotations=annotations | (BOUND if bound else {}))
    db = machine.run(pod, "db", 2, memory_mib=NODE_MIB + 200)
    db.bound_to = {2, 3} if bound else None
    db.take_on(1, SMALL_MIB)
    if machine.agent:
        machine.agent.configure(
            zones=[{"zone": "numa/1", "taints": [{"key": "drain", "effect": "NoExecute"}]}]
        )
    else:
        db.keep_to(2)
    eventually(arrived)
    machine.let_agent_check()
    return machine.outcome()


def systemd_writes_back(machine: Machine) -> Outcome:
    """The kubelet sets a property of a parent slice every minute."""
    pod = _outgrow_first_cpusets(machine)
    machine.guest.run("systemctl daemon-reload")
    set_property = f"systemctl set-property --runtime $(basename {pod.cgroup}) CPUWeight=200"
    return machine.outcome(after=f"{set_property}; {LET_SYSTEMD_WRITE}")


def systemd_writes_back_with_the_agent_dead(machine: Machine) -> Outcome:
    pod = _outgrow_first_cpusets(machine)
    machine.kill_agent()
    machine.guest.run("systemctl daemon-reload")
    machine.kubelet.run(pod, "late", SHARED)
    return machine.outcome(after=LET_SYSTEMD_WRITE)


def _outgrow_first_cpusets(machine: Machine) -> Pod:
    """`web` is created on a sliver of the CPUs, and `db` bound to one node. Then both get more."""
    machine.start_agent()
    pod = machine.run_pod(cpus=17, annotations={"nearfar/pin-memory": 'db: "true"'}, handler="runc")
    batch = machine.run(pod, "batch", 12)
    machine.wait_until_exclusive(batch)
    machine.run(pod, "web", SHARED)
    machine.remove(batch)
    db = machine.run(pod, "db", 2)
    home = machine.home_of(db)
    if machine.agent:
        assert db.read().mems == {home}
    machine.fill(home, leave_mib=64)

    def widened():
        mems = db.read().mems
        assert mems > {home}
        return mems

    db.bound_to = eventually(widened)
    machine.outcome_once_cpus_are_back()
    machine.let_agent_check()
    return pod


def full_node_with_the_agent_dead(machine: Machine) -> Outcome:
    machine.start_agent()
    db = machine.run(machine.run_pod(cpus=2), "db", 2, memory_mib=400)
    home = machine.home_of(db)
    machine.kill_agent()
    machine.fill(home)
    db.take(SMALL_MIB)
    return machine.outcome()


# In this order the agent starts only twice.
SCENARIOS = (
    first_install_over_running_containers,
    resize_from_shared_to_exclusive,
    page_cache_beside_a_full_node,
    page_cache_of_a_bound_container,
    new_container_beside_a_full_node,
    shrink_that_fails,
    growth_that_fails,
    start_that_fails,
    move_to_the_other_socket,
    move_of_a_bound_container,
    systemd_writes_back,
    systemd_writes_back_with_the_agent_dead,
    full_node_with_the_agent_dead,
)
