"""What must hold after every step, and once the faults have ended."""

import asyncio
from collections.abc import Collection
from enum import Enum

from agent.daemon.containers.container import UNTOUCHED, TrackedContainer
from agent.engine.state.placement import Kind
from agent.workload.model import Qos
from nri_proto.plugin import Refusal
from tests.simulation.hard_rules import broken_rules
from tests.simulation.node import parts_of, quota_text
from topology.cpuset import format_list, parse_list, union


def plan_of(node):
    return {key: node.agent.engine.assignment(key) for key in node.agent.engine.ids()}


def check_plan(node):
    agent, online = node.agent, node.kernel.machine.cpus
    plan = plan_of(node)
    assert plan.keys() <= agent.containers.keys(), "the engine holds a container that has gone"
    held_cpus = 0
    for key, (cpus, mems, exclusive, parked, *_) in plan.items():
        assert cpus != 0, f"{key} has no CPU"
        assert mems != 0, f"{key} has no memory node"
        assert not (cpus or 0) & ~online, f"{key} has an offline CPU"
        assert not held_cpus & (exclusive | parked), f"an exclusive CPU of {key} has two owners"
        held_cpus |= exclusive | parked
        kind = agent.engine.state.containers[key].committed.kind
        assert kind is not Kind.LOOSE, f"{key} has a placement of no valid kind"
    vacant = union(x.exclusive | x.parked for key, x in plan.items() if _is_late_to_start(node, key))
    for key, assignment in plan.items():
        lenders = [other for other in plan if _may_borrow(node, key, other)] if node.lenders else ()
        lent = union(plan[other].exclusive for other in lenders)
        others = held_cpus & ~vacant & ~lent & ~(assignment.exclusive | assignment.parked)
        assert not (assignment.cpus or 0) & others, f"{key} is to run on another's exclusive CPU"
    if agent.controller.mode.places:
        for key, container in agent.containers.items():
            assert container.desired == plan.get(key), f"the decision for {key} was not passed on"
    return plan


def _may_borrow(node, borrower, lender):
    theirs, its = (node.agent.containers[key].spec.pod for key in (lender, borrower))
    return its.qos is Qos.BEST_EFFORT and theirs.uid in node.lenders


def _is_late_to_start(node, key):
    waited = asyncio.get_running_loop().time() - node.created_at[key]
    return waited >= 3 and not node.agent.containers[key].started


def check_same_cpus(node, container, had):
    assert node.cpus(container) == had, f"a resize that failed has changed the CPUs of {container.id}"


def check_vacated(node, sharer, taken):
    assert not taken & ~node.cpus(sharer), f"a container that does not start keeps CPUs from {sharer.id}"


def check_restarted(node, container, had):
    assert node.cpus(container) == had, f"{container.id} has lost its place between two runs"


async def check_has_room(node, pod, container):
    refusal = None
    try:
        await node.launch(pod, container)
    except Refusal as error:
        refusal = error
    assert not refusal, f"{pod.name} has lost the room that was held for it: {refusal}"


def check_hard_rules(node, plan):
    """A hard rule may come to be broken, but then its own container's report must say which."""
    if broken := [(key, words) for key in plan for words in broken_rules(node, plan, key)]:
        reports = {report.id: report for report in node.agent.engine.report().containers}
        for key, words in broken:
            told = any(rule.hard and not rule.met and words in rule.rule for rule in reports[key].rules)
            assert told, f"the hard rule {words!r} is broken unreported: {reports[key]}"


def check_admitted(node, key):
    """A container that was not refused begins with all its own hard rules met."""
    broken = list(broken_rules(node, plan_of(node), key))
    assert not broken, f"{key} was admitted against its rules {broken}"


def check_start(node, container, suspects):
    """Unless it was warned, an exclusive container starts alone. `suspects` were changed by others."""
    tracked = node.agent.containers.get(container.id)
    if not tracked or not tracked.held_cpus or "start" in tracked.warnings_by_topic:
        return
    for other in node.agent.containers.values():
        live = node.containers.get(other.id)
        watched = other is not tracked and other.direct and other.desired.cpus and other.id not in suspects
        if watched and live and node.has_cgroup(live):
            lent = tracked.desired.exclusive if _may_borrow(node, other.id, tracked.id) else 0
            assert not node.cpus(live) & tracked.held_cpus & ~lent, f"{tracked.id} started beside {other.id}"


def sole_owners(node):
    """Return the exclusive CPUs that each container really has to itself."""
    containers = node.agent.containers
    live = {key: node.cpus(each) for key, each in node.containers.items() if node.has_cgroup(each)}
    return {
        key: containers[key].desired.exclusive & cpus & ~union(live[other] for other in live if other != key)
        for key, cpus in live.items()
        if key in containers and containers[key].direct and containers[key].running
    }


def check_write(node, owners, parts, value):
    """No write may put a container on CPUs that their exclusive owner has not left or come to share.

    The agent waits only so long for a write that fails or stalls, so those containers are not judged.
    """
    delayed = node.kernel.failing | set(node.stalled)
    gained = 0 if parts in delayed else parse_list(value) & ~node.kernel.cpus(parts)
    is_best_effort = any("besteffort" in part for part in parts)
    for key, owned in owners.items():
        container, tracked = node.containers.get(key), node.agent.containers.get(key)
        watched = container and parts_of(container) not in (parts, *delayed)
        if is_best_effort and tracked and tracked.spec.pod.uid in node.lenders:
            continue
        if watched and tracked and tracked.direct and tracked.desired.cpus:
            shared = tracked.desired.cpus & ~tracked.desired.exclusive
            clash = gained & owned & node.cpus(container) & ~shared
            assert not clash, f"{parts[-1]} was given CPUs {format_list(clash)} while {key} had them"


def check_unmoved(node, before, after):
    """Only a shared container whose home was too small may be widened, as the rebalancer would have done."""
    for key, old in before.items():
        new = after[key]
        lost = (old.cpus or 0) & ~(new.cpus or 0) or (old.mems or 0) & ~(new.mems or 0)
        widened = not lost and old.exclusive == new.exclusive and _is_too_small(node, before, key)
        assert new == old or widened, f"a restart moved {key} from {old} to {new}"


def _is_too_small(node, plan, key):
    """Whether its shared CPUs are fewer than its limit, or than the requests that are confined to them."""
    shared = {other: (each.cpus or 0) & ~each.exclusive for other, each in plan.items()}
    resources = {other: node.agent.engine.state.containers[other].spec.resources for other in plan}
    requests = sum(
        resources[other].cpu_request - 1000 * plan[other].exclusive.bit_count()
        for other, cpus in shared.items()
        if cpus and not cpus & ~shared[key]
    )
    return 0 < 1000 * shared[key].bit_count() < max(requests, resources[key].cpu_limit)


def check_converged(node, pod_quotas_known):
    agent = node.agent
    assert agent.containers.keys() == node.containers.keys(), "the population is not the runtime's"
    for key, container in node.containers.items():
        tracked, stored = agent.containers[key], container.linux.resources
        desired = tracked.desired
        assert desired != UNTOUCHED or plan_of(node).get(key) == UNTOUCHED, f"{key} is not placed"
        if not node.has_cgroup(container):
            assert desired.cpus in (None, parse_list(stored.cpu.cpus) or node.kernel.machine.cpus), (
                f"{key}'s spec"
            )
            continue
        assert desired.cpus in (None, node.cpus(container)), f"{key}'s CPUs are not the plan's"
        mems = node.kernel.mems(parts_of(container))
        assert desired.mems in (None, mems if tracked.direct else mems & (desired.mems or 0)), (
            f"{key}'s memory"
        )
        lifted = desired.unthrottled and tracked.direct
        assert node.files(container)["cpu.max"] == ("max 100000" if lifted else quota_text(stored)), (
            f"{key}'s quota"
        )
    for pod in node.pods.values():
        members = [each for each in agent.containers.values() if each.spec.pod.id == pod.id]
        quota = node.pod_files(pod)["cpu.max"]
        if any(each.desired.unthrottled and each.direct for each in members):
            assert quota == "max 100000", f"{pod.name}'s quota binds"
        elif pod.id in pod_quotas_known:
            assert quota == quota_text(pod.linux.pod_resources), f"{pod.name}'s quota is not back"


def check_nothing_left(node):
    """On an empty node no part of the daemon may still hold anything."""
    agent = node.agent
    report = agent.engine.report()
    assert not (report.containers or report.refused or agent.engine.memos()), report
    seen = {id(each): each for each in (agent.counts, agent.clock, node.kernel)}
    parts = (agent.registry, agent.reconcilers, *agent.monitors)
    modules = ("agent.daemon.", *(type(each).__module__ for each in (*parts, *agent.reconcilers.members)))
    for part in parts:
        _check_empty(part, type(part).__name__, modules, seen)
    for each in agent.reconcilers.members:
        assert id(each) in seen, f"the reconciler {each.name} was not searched for leaks"


# These are not about containers, or have a fixed largest size.
_MAY_STAY = ("ContainerRegistry._ended", "NodeMemoryMonitor._floors")


def _check_empty(value, path, modules, seen):
    """Follow attributes and tuples to any depth, through the objects of the classes in `modules`."""
    if id(value) in seen or isinstance(value, str) or path in _MAY_STAY:
        return
    seen[id(value)] = value
    assert not isinstance(value, TrackedContainer), f"{path} leaks {value}"
    if isinstance(value, tuple):
        for index, item in enumerate(value):
            _check_empty(item, f"{path}[{index}]", modules, seen)
    elif isinstance(value, Collection):
        assert not value, f"{path} leaks {value}"
    elif type(value).__module__.startswith(modules) and not isinstance(value, Enum):
        slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
        for name in (*getattr(value, "__dict__", ()), *slots):
            _check_empty(getattr(value, name, None), f"{type(value).__name__}.{name}", modules, seen)
