"""How quiet a container's CPUs are to be, and how quiet the kernel says that they are."""

from collections.abc import Iterator

from agent.daemon.containers.container import TrackedContainer
from agent.demand.quiet import QuietGrant
from agent.engine.report import QuietReport
from agent.rules.model import QuietLevel
from cgroups.partitions import ISOLATED
from topology.cpuset import format_list

MOST_LISTED = 8
_BOOT_ONLY = "the timer tick and RCU callbacks, unless booted with nohz_full={0} rcu_nocbs={0}"


def quiet_report(container: TrackedContainer, grant: QuietGrant) -> QuietReport | None:
    """Return None for a container that has no exclusive CPUs and asks for no level."""
    if not container.desired.exclusive:
        asks = grant.asked is not QuietLevel.NONE
        return QuietReport(grant.asked, QuietLevel.NONE, ("other containers",)) if asks else None
    level, interrupts = QuietLevel.NONE, container.interrupts
    if container.partition and container.partition.cpus == container.desired.exclusive:
        level = QuietLevel.PROCESSES
        if interrupts and not interrupts.movable:
            level = QuietLevel.FULL if container.partition.kind == ISOLATED else QuietLevel.INTERRUPTS
    return QuietReport(grant.asked, level, tuple(_remaining(container, level)))


def quiet_warnings(container: TrackedContainer, grant: QuietGrant) -> Iterator[str]:
    yield from grant.warnings
    if not container.desired.exclusive or grant.level is QuietLevel.NONE or grant.partition_is_crios:
        return
    if container.desired.cpus != container.desired.exclusive:
        yield "other processes may use its exclusive CPUs: a mixed container cannot be a partition"
    elif not container.direct:
        yield "other processes may use its CPUs: a partition needs a cgroup that the agent can write"


def _remaining(container: TrackedContainer, level: QuietLevel) -> Iterator[str]:
    cpus, interrupts = format_list(container.desired.exclusive), container.interrupts
    if level is QuietLevel.NONE:
        yield "processes outside containers, and containers that start while the agent is away"
    elif container.desired.parked:
        yield f"other processes, on its idle sibling threads {format_list(container.desired.parked)}"
    if interrupts is None:
        yield "device interrupts"
    else:
        if interrupts.movable:
            yield f"interrupts that could not be moved: {_listed(interrupts.movable)}"
        if interrupts.fixed:
            remedy = f"booting with isolcpus=managed_irq,{cpus} steers managed ones away"
            yield f"interrupts that the kernel does not let move: {_listed(interrupts.fixed)}; {remedy}"
        if interrupts.invited:
            yield f"interrupts that it asked for: {_listed(interrupts.invited)}"
    if not (container.partition and container.partition.kind == ISOLATED):
        yield "unbound workqueues and load balancing"
    yield _BOOT_ONLY.format(cpus)
    yield "per-CPU kernel threads"


def _listed(names: tuple[str, ...]) -> str:
    more = f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else ""
    return ", ".join(names[:MOST_LISTED]) + more
