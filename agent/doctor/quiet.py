"""Checks that exclusive CPUs are as quiet as their containers asked, and says what only a reboot removes."""

from contextlib import suppress
from pathlib import Path

from agent.config.model import Settings
from agent.demand.quiet import highest_level
from agent.doctor.model import Finding, ok, skipped, warning
from agent.engine.report import ContainerReport
from agent.rules.model import QuietLevel
from agent.status.source import Status
from topology.cpuset import CpuSet, ListSyntaxError, format_list, parse_list, union
from topology.files import read_text

MOST_NAMED = 3


def check_quiet(settings: Settings, status: Status | None, sysfs: Path, cgroup_root: Path) -> Finding:
    holders = [each for each in status.containers if each.quiet and each.exclusive] if status else []
    if short := [each for each in holders if _falls_short(each)]:
        named = "; ".join(map(_shortfall, short[:MOST_NAMED]))
        more = f"; and {len(short) - MOST_NAMED} more" if short[MOST_NAMED:] else ""
        return warning(named + more, "`nearfar explain` gives the cause among the container's warnings.")
    if quiet := [each for each in holders if each.quiet and each.quiet.level != QuietLevel.NONE]:
        cpus = union(parse_list(each.exclusive) for each in quiet)
        return ok(f"the kernel keeps other processes off CPUs {format_list(cpus)}{_boot_advice(cpus, sysfs)}")
    level = highest_level(settings)
    if level is QuietLevel.NONE:
        return skipped("quiet.allowed is none, so the host's processes and interrupts may use exclusive CPUs")
    # The root cgroup has neither file.
    children = [path.parent for path in cgroup_root.glob("*/cpuset.cpus")]
    if children and not any((child / "cpuset.cpus.exclusive").exists() for child in children):
        return warning("this kernel cannot make a container a cpuset partition", "Use Linux 6.7 or later.")
    return ok(f"pods may ask for the quiet level {level}; no container has quiet CPUs now")


def _falls_short(container: ContainerReport) -> bool:
    quiet = container.quiet
    return quiet is not None and not QuietLevel(quiet.level).includes(QuietLevel(quiet.asked))


def _shortfall(container: ContainerReport) -> str:
    assert container.quiet
    path = f"{container.namespace}/{container.pod}/{container.name}"
    return f"{path} asks for the quiet level {container.quiet.asked} and has {container.quiet.level}"


def _boot_advice(cpus: CpuSet, sysfs: Path) -> str:
    tickless = 0
    # Without the parameter, some kernels show "(null)".
    with suppress(ListSyntaxError):
        tickless = parse_list(read_text(f"{sysfs}/devices/system/cpu/nohz_full") or "")
    if not cpus & ~tickless:
        return ""
    text = format_list(cpus | tickless)
    parameters = f"nohz_full={text} rcu_nocbs={text} isolcpus=managed_irq,{text}"
    return f". Only booting with {parameters} removes the tick, RCU callbacks and managed interrupts"
