"""What a container asks for its exclusive CPUs, and how much of that the operator allows."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.config.model import CpuClass, Settings
from agent.demand.trust import in_namespaces
from agent.rules.model import ContainerRules, CrioRequest, IrqAffinity, Preferences, QuietLevel
from agent.text import quoted, suggestion


class QuietGrant(NamedTuple):
    asked: QuietLevel = QuietLevel.NONE
    level: QuietLevel = QuietLevel.NONE
    """What the agent is to set up."""
    cpu_class: CpuClass | None = None
    irq_affinity: IrqAffinity | None = None
    housekeeping: bool = False
    """Interrupts may stay on its first core."""
    partition_is_crios: bool = False
    warnings: tuple[str, ...] = ()


_NO_REQUEST = CrioRequest()
_BY_DEFAULT = {level: QuietGrant(level, level) for level in QuietLevel}


def highest_level(settings: Settings) -> QuietLevel:
    return max(settings.quiet.allowed, settings.quiet.default, key=QuietLevel.rank)


def grant_quiet(
    rules: ContainerRules, namespace: str, settings: Settings, *, exclusive: bool, under_crio: bool = False
) -> QuietGrant:
    """`exclusive` tells whether it holds exclusive CPUs. Under CRI-O, its annotations are left to it."""
    preferences = rules.preferences
    named = preferences.quiet or preferences.cpu_class or preferences.irq_affinity
    if not named and preferences.crio == _NO_REQUEST:
        return _BY_DEFAULT[settings.quiet.default if exclusive else QuietLevel.NONE]
    crio = _NO_REQUEST if under_crio else preferences.crio
    asked = _asked_level(preferences, crio)
    warnings = list(futile_requests(preferences, crio, exclusive=exclusive))
    if not exclusive:
        return QuietGrant(asked or QuietLevel.NONE, warnings=tuple(warnings))
    asked = asked or settings.quiet.default
    level = min(asked, highest_level(settings), key=QuietLevel.rank)
    if level is not asked:
        warnings.append(f"it asks for the quiet level {asked}, but quiet.allowed is {level}")
    if crio.no_quota and not settings.lift_quota:
        warnings.append("cpu-quota.crio.io has no effect, because liftQuota is false")
    irq_affinity = preferences.irq_affinity
    if irq_affinity and irq_affinity.claim and not level.includes(QuietLevel.INTERRUPTS):
        warnings.append("irq-affinity claims nothing below the quiet level interrupts")
    cpu_class = _granted_class(rules, crio, namespace, settings, warnings)
    crios = under_crio and preferences.crio.no_load_balancing
    return QuietGrant(asked, level, cpu_class, irq_affinity, crio.housekeeping, crios, tuple(warnings))


def futile_requests(preferences: Preferences, crio: CrioRequest, *, exclusive: bool) -> Iterator[str]:
    """Yield a warning for each request that has no effect, whatever the operator allows."""
    if crio.shared_cpus:
        yield "cpu-shared.crio.io has no effect; request a fraction of a CPU more to be mixed"
    for name in () if exclusive else _names_needing_exclusive_cpus(preferences, crio):
        yield f"{name} has no effect without exclusive CPUs"


def _asked_level(preferences: Preferences, crio: CrioRequest) -> QuietLevel | None:
    if preferences.quiet:
        return preferences.quiet
    if crio.no_load_balancing:
        return QuietLevel.FULL
    return QuietLevel.INTERRUPTS if crio.no_interrupts or preferences.irq_affinity else None


def _names_needing_exclusive_cpus(preferences: Preferences, crio: CrioRequest) -> Iterator[str]:
    given = {
        "quiet": preferences.quiet not in (None, QuietLevel.NONE),
        "cpu-class": preferences.cpu_class,
        "irq-affinity": preferences.irq_affinity,
        "cpu-load-balancing.crio.io": crio.no_load_balancing,
        "irq-load-balancing.crio.io": crio.no_interrupts,
        "cpu-quota.crio.io": crio.no_quota,
        "cpu-c-states.crio.io": crio.resume_latency is not None,
        "cpu-freq-governor.crio.io": crio.governor,
    }
    return (name for name, value in given.items() if value)


def _granted_class(
    rules: ContainerRules, crio: CrioRequest, namespace: str, settings: Settings, warnings: list[str]
) -> CpuClass | None:
    name = rules.preferences.cpu_class
    opened = {
        key: each
        for key, each in settings.cpu_classes.items()
        if in_namespaces(namespace, each.namespaces) or (key == name and "cpu-class" in rules.policy_of)
    }
    if name in opened:
        if crio.governor or crio.resume_latency is not None:
            warnings.append("cpu-c-states.crio.io and cpu-freq-governor.crio.io give way to cpu-class")
        return opened[name]
    if name in settings.cpu_classes:
        warnings.append(f"the CPU class {quoted(name)} is not open to the namespace {quoted(namespace)}")
    elif name:
        warnings.append(f"there is no CPU class {quoted(name)}{suggestion(name, opened) if opened else ''}")
    return _class_for_crio(crio, opened, warnings)


def _class_for_crio(crio: CrioRequest, opened: dict[str, CpuClass], warnings: list[str]) -> CpuClass | None:
    """CRI-O's annotations name values, not a class. They get those that a class would give the namespace."""
    latency, governor = crio.resume_latency, crio.governor
    limits = [each.resume_latency_microseconds for each in opened.values()]
    least = min((limit for limit in limits if limit is not None), default=None)
    if latency is not None and least is None:
        warnings.append("cpu-c-states.crio.io has no effect: no CPU class of its namespace limits latency")
        latency = None
    elif latency is not None and least is not None and latency < least:
        warnings.append(
            f"cpu-c-states.crio.io gets {least} microseconds, the least of its namespace's classes"
        )
        latency = least
    if governor and all(each.governor != governor for each in opened.values()):
        warnings.append("cpu-freq-governor.crio.io has no effect: no CPU class of its namespace has that one")
        governor = None
    if latency is None and governor is None:
        return None
    return CpuClass(resume_latency_microseconds=latency, governor=governor)
