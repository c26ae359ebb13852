"""A fault for each check of the simulation. Each function plants one, given pytest's monkeypatch."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from msgspec import structs

from agent.daemon.lifecycle import Lifecycle
from agent.daemon.mode import Mode
from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.reconcilers.cpuset import partition_pass
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.drift import DriftChecker
from agent.daemon.reconcilers.cpuset.ownership import Ownership
from agent.daemon.reconcilers.cpuset.partitions import Partitions
from agent.daemon.reconcilers.cpuset.runtime_updates import RuntimeUpdates
from agent.daemon.reconcilers.cpuset.stored import StoredCpusets
from agent.daemon.reconcilers.group import Reconcilers
from agent.daemon.reconcilers.interrupts.reconciler import InterruptReconciler
from agent.daemon.reconcilers.passes import Originals, Passes
from agent.daemon.runtime.resizes import Resizes
from agent.daemon.system.cgroup_watches import CgroupWatches
from agent.engine.engine import Engine
from agent.engine.state import lending
from agent.engine.state.placement import Kind, Placement
from agent.rebalancer.contention.reviews import Reviews, Verdict
from agent.rebalancer.strategies import contention
from agent.rules.compile import compile_pod
from cgroups.cgroup import Cgroup
from cgroups.partitions import PartitionFiles
from tests.simulation import catalogue
from tests.simulation.binding_episode import BindingEpisode
from tests.simulation.episode import Episode
from tests.simulation.failure_episode import FailureEpisode
from tests.simulation.kernel import WriteEvents
from tests.simulation.lending_episode import LendingEpisode
from tests.simulation.load_episode import LoadEpisode
from tests.simulation.node import Node
from tests.simulation.process import NoDevices
from tests.simulation.quiet_episode import QuietEpisode
from tests.simulation.systemd_episode import SystemdEpisode


class Fault(NamedTuple):
    check: str
    """Words from the source of the one assertion that must fail."""
    plant: Callable
    steps: tuple[str, ...] = ()
    """The only steps to take beside creating containers. They bring the fault out soon."""
    says: str = ""
    """What the failure must say as well."""
    kind: type | None = None
    """The episode, if not the plain one."""


def wrapping(owner, name, wrapper):
    """The wrapper gets the original method before its arguments."""

    def plant(patch):
        original = getattr(owner, name)
        patch.setattr(owner, name, lambda *args, **more: wrapper(original, *args, **more))

    return plant


def skipping(owner, name, result=None):
    return wrapping(owner, name, lambda *_, **__: result)


def failing(owner, name):
    return wrapping(owner, name, lambda *_, **__: 1 / 0)


def together(*plants):
    return lambda patch: [plant(patch) for plant in plants]


def _without_others_holds(original, engine, container, *args, **more):
    for uid in {x.spec.pod.uid for x in engine.state.expected} - {container.pod.uid}:
        engine.expect_no_more(uid)
    return original(engine, container, *args, **more)


def assigning(change):
    """The engine gives out changed assignments, by every way that it has."""

    def one(original, *args):
        return change(original(*args))

    def many(original, engine):
        return {key: change(each) for key, each in original(engine).items()}

    return together(
        wrapping(Engine, "create", one),
        wrapping(Engine, "assignment", one),
        wrapping(Engine, "take_changes", many),
    )


def ignoring(placement):
    """Every pod has this rule, and the engine does not see it."""

    def draw(original, *args):
        pod = original(*args)
        pod.annotations["nearfar/placement"] = placement
        return pod

    def create(original, engine, container, now):
        return original(engine, replace(container, pod=replace(container.pod, rules=compile_pod({}))), now)

    return together(wrapping(catalogue, "draw_pod", draw), wrapping(Engine, "create", create))


def _report_without_rules(original, engine):
    report = original(engine)
    return structs.replace(report, containers=[structs.replace(x, rules=()) for x in report.containers])


def _place_anew(_, engine, found, now, **__):
    for container in reversed([each.container for each in found]):
        engine.create(replace(container, pod=replace(container.pod, rules=compile_pod({}))), now)


def _losing_pod_quotas(*, lifts):
    def set_quota(original, cgroup, quota):
        if not ("pod" in cgroup.parts[-1] and (quota.limit is None) == lifts):
            original(cgroup, quota)

    return wrapping(Cgroup, "set_quota", set_quota)


def _remember_the_container(original, reconcilers, container, change):
    reconcilers.last = container
    original(reconcilers, container, change)


def _hide_a_reconciler(patch):
    """The list of reconcilers is kept where the search for leaks does not look."""
    hidden = {}
    members = property(lambda self: hidden[self], hidden.__setitem__)
    patch.setattr(Reconcilers, "members", members, raising=False)


def _widen_first(original, cgroup, wanted):
    original(cgroup, 0xFFF)
    original(cgroup, wanted)


def _without_cgroups(original, *args):
    pod = original(*args)
    pod.runtime_handler = "kata"
    return pod


def _misread_cpus(original, cgroup):
    return original(cgroup) ^ 1


async def _resolve_slowly(original, *args):
    await asyncio.sleep(1)
    return await original(*args)


def _rule_fault(word, placement):
    return Fault("was admitted against its rules", ignoring(placement), says=word)


def _peer_rule(attracts):
    return next(rule for rule, meaning in catalogue.PEER_RULES.items() if meaning[0] == attracts)


def _search_too_long(original, engine, *arguments):
    engine.state.steps.taken += 20_000
    return original(engine, *arguments)


def _not_watching(file):
    def watch(original, watches, parts, name, written):
        if name != file:
            original(watches, parts, name, written)

    return wrapping(CgroupWatches, "watch", watch)


def _binding_everybody(original, *args):
    pod = original(*args)
    pod.annotations["nearfar/pin-memory"] = "true"
    return pod


def _systemd_fault(check, plant, *steps):
    bound = wrapping(catalogue, "draw_pod", _binding_everybody)
    return Fault(check, together(bound, plant), steps, kind=SystemdEpisode)


FAULTS = {
    "an unbounded search": Fault("engine.steps - before", wrapping(Engine, "create", _search_too_long)),
    "the engine keeps an ended container": Fault(
        "a container that has gone", skipping(Engine, "stop"), ("stop",)
    ),
    "no CPU": Fault("has no CPU", assigning(lambda x: x._replace(cpus=0))),
    "no memory node": Fault("has no memory node", assigning(lambda x: x._replace(mems=0))),
    "an offline CPU": Fault("has an offline CPU", assigning(lambda x: x._replace(cpus=1 << 40))),
    "one CPU is parked twice": Fault("has two owners", assigning(lambda x: x._replace(parked=1 << 40))),
    "shared containers keep a granted CPU": Fault(
        "on another's exclusive CPU", assigning(lambda x: x if x.exclusive else x._replace(cpus=0xFFF))
    ),
    "decisions are dropped": Fault("was not passed on", skipping(Engine, "take_changes", {})),
    "reports lack the rules": Fault(
        "is broken unreported", wrapping(Engine, "report", _report_without_rules), ("stop", "configure")
    ),
    "within is ignored": _rule_fault("within", catalogue.WITHIN),
    "a selector is ignored": _rule_fault("tier", catalogue.GOLD),
    "wholeCores is ignored": _rule_fault("wholeCores", catalogue.WHOLE_CORES),
    "own is ignored": _rule_fault("alone in", catalogue.OWN),
    "threadsPerCore is ignored": _rule_fault("one thread", catalogue.ONE_THREAD),
    "distribute is ignored": _rule_fault("equal shares", catalogue.DISTRIBUTE),
    "localMemory is ignored": _rule_fault("own nodes", catalogue.LOCAL_MEMORY),
    "a spread constraint is ignored": _rule_fault("spread among", catalogue.SPREAD),
    "an affinity is ignored": _rule_fault("near", _peer_rule(True)),
    "an anti-affinity is ignored": _rule_fault("away from", _peer_rule(False)),
    "a start does not wait": Fault("started beside", skipping(CpuWriter, "intruder"), ("stall", "mend")),
    "a write passes through all CPUs": Fault("was given CPUs", wrapping(Cgroup, "set_cpus", _widen_first)),
    "a restart places anew": Fault(
        "a restart moved", wrapping(Engine, "synchronize", _place_anew), ("stop", "restart_at_rest")
    ),
    "a running container is forgotten": Fault(
        "is not the runtime's",
        wrapping(Lifecycle, "note_running", lambda _, self, container: self.remove(container)),
    ),
    "the agent only observes": Fault("is not placed", lambda patch: patch.setattr(Mode, "places", False)),
    "no update goes through the runtime": Fault(
        "'s spec",
        together(wrapping(catalogue, "draw_pod", _without_cgroups), skipping(RuntimeUpdates, "take", {})),
    ),
    "CPUs drift unseen": Fault("CPUs are not the plan's", skipping(Reconcilers, "check_drift"), ("drift",)),
    "memory nodes are not written": Fault("'s memory", skipping(Cgroup, "set_mems"), ("stop",)),
    "no quota is lifted": Fault("{key}'s quota", skipping(QuotaReconciler, "consider")),
    "a pod's quota is not lifted": Fault("quota binds", _losing_pod_quotas(lifts=True)),
    "a pod's quota is not put back": Fault("quota is not back", _losing_pod_quotas(lifts=False), ("stop",)),
    "the engine keeps a pod's refusals": Fault("report.refused", skipping(Engine, "remove_pod")),
    "a reconciler is out of sight": Fault("was not searched for leaks", _hide_a_reconciler),
    "a container leaks": Fault(
        "isinstance(value, TrackedContainer)",
        wrapping(Reconcilers, "container_changed", _remember_the_container),
    ),
    "an entry leaks": Fault("assert not value", skipping(DriftChecker, "forget")),
    "a right cpuset is written for ever": Fault(
        "moves do not stop", wrapping(Cgroup, "cpus", _misread_cpus), ("stop", "remove_pod")
    ),
    "a reply is slow": Fault("{method} waited", wrapping(NoDevices, "resolve", _resolve_slowly)),
    "a reply repeats its updates": Fault(
        "two updates for one container",
        wrapping(Node, "_apply", lambda original, node, updates: original(node, [*updates, *updates])),
        ("configure",),
    ),
    "an empty cpuset is written": Fault(
        "an empty {name} was written",
        wrapping(Cgroup, "set_cpus", lambda _, cgroup, cpus: cgroup._write("cpuset.cpus", "")),
    ),
    "the engine fails": Fault("NoticeKind.FAULT", failing(Engine, "_admit")),
    "the daemon fails": Fault("a fault while", failing(Engine, "set_pod_info"), ("change_pod_info",)),
    "a deadlock": Fault(
        "everything waits for ever", wrapping(Episode, "run", lambda *_: asyncio.Event().wait())
    ),
    "every move for contention is undone and tried again": Fault(
        "a container oscillates",
        together(
            wrapping(contention, "verdict_on", lambda original, *args: original(*args) and Verdict.HARMFUL),
            skipping(Reviews, "is_paused", False),
            skipping(Reviews, "closed_to", 0),
        ),
        kind=LoadEpisode,
    ),
    "a resize is not taken back": Fault(
        "a resize that failed", skipping(Resizes, "_give_up"), ("remove_pod",), kind=FailureEpisode
    ),
    "CPUs are not vacated": Fault(
        "does not start keeps CPUs", skipping(Engine, "vacate"), ("remove_pod",), kind=FailureEpisode
    ),
    "a stop frees the place": Fault(
        "between two runs",
        wrapping(Engine, "stop", lambda _, engine, key, now: engine.remove(key)),
        ("remove_pod",),
        kind=FailureEpisode,
    ),
    "every shared container borrows": Fault(
        "is to run on another's exclusive CPU",
        wrapping(lending, "_open_to", lambda _, state, container: state.vacant | state.lent),
        ("remove_pod",),
        kind=LendingEpisode,
    ),
    "a start does not see the holds": Fault(
        "has lost the room that was held",
        wrapping(Engine, "create", _without_others_holds),
        ("start_last",),
        kind=BindingEpisode,
    ),
    "CPUs are not watched": _systemd_fault("systemd's CPUs stay", _not_watching("cpuset.cpus")),
    "memory nodes are not watched": _systemd_fault("systemd's nodes stay", _not_watching("cpuset.mems")),
    "quotas are not watched": _systemd_fault("systemd throttles", _not_watching("cpu.max")),
    "a binding is stored": _systemd_fault(
        "is back on the memory nodes", skipping(StoredCpusets, "_is_narrow", False), "use_memory"
    ),
    "a sliver is stored": _systemd_fault(
        "is back on the sliver", skipping(StoredCpusets, "_is_sliver", False), "stop"
    ),
    "a loose placement is in force": Fault(
        "no valid kind", lambda patch: patch.setattr(Placement, "kind", Kind.LOOSE)
    ),
    "a watch stays": _systemd_fault("watches are left", skipping(WriteEvents, "remove")),
    "an original is not waited for": Fault(
        "overwritten before it is saved",
        wrapping(Originals, "keep", lambda original, *args: original(*args) or True),
        kind=QuietEpisode,
    ),
    "an interrupt is not put back": Fault(
        "not put back", wrapping(Passes, "restore", lambda *_: None), ("restart_at_rest",), kind=QuietEpisode
    ),
    "a mark stays": Fault(
        "marks are left",
        wrapping(Ownership, "_set_mark", lambda original, *args: args[-1] and original(*args)),
        kind=QuietEpisode,
    ),
    "an exclusive list stays": Fault(
        "marks are left",
        wrapping(
            PartitionFiles, "set_exclusive", lambda original, files, cpus: cpus and original(files, cpus)
        ),
        kind=QuietEpisode,
    ),
    "interrupts stay": Fault(
        "may run on {key}", skipping(InterruptReconciler, "concerns", False), kind=QuietEpisode
    ),
    "no partition is made": Fault("is no partition", skipping(Partitions, "_target"), kind=QuietEpisode),
    "a partition is not reported": Fault(
        "is misreported",
        wrapping(
            partition_pass,
            "_activate",
            lambda original, own, wanted: original(own, wanted)._replace(partition=None),
        ),
        kind=QuietEpisode,
    ),
}
