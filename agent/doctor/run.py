"""Run every check."""

from collections.abc import Callable
from pathlib import Path

from agent.config.load import ConfigError, load_settings
from agent.config.model import Settings
from agent.config.warnings import config_warnings
from agent.doctor.devices import check_devices
from agent.doctor.host import check_cgroups, check_kubelet, check_pressure, check_udev
from agent.doctor.model import AgentUnreachable, Finding, Node, Result, failure, ok, skipped, warning
from agent.doctor.other_writers import check_rivals
from agent.doctor.quiet import check_quiet
from agent.doctor.runtime import check_agent, check_nri, check_version
from agent.dry_run.policies import MISFIT, misfits
from agent.extensions import load_extensions
from agent.status.source import Status
from topology.errors import TopologyError
from topology.machine import Level, Machine
from topology.sysfs import read_machine


def examine(node: Node) -> dict[str, Finding]:
    """Return each check's finding by its name. No failure keeps another check from running."""
    settings, config = _configuration(node.config)
    machine, hardware = _hardware(node.sysfs)
    status, agent = _agent(node)
    if machine and config.result is Result.OK:
        config = _policies(settings, machine, status) or config
    state = status.agent if status else None
    # The agent knows the node's labels, and so which of the configuration's overrides hold here.
    apply = state.apply if state and not state.apply_reason else settings.apply
    unread = skipped("the machine could not be read")
    return {
        "config": config,
        "machine": hardware,
        "nri": check_nri(node.nri_socket),
        "runtime": check_version(state),
        "cgroup": _guarded(lambda: check_cgroups(node.cgroup_root, apply)),
        "udev": check_udev(node.proc),
        "kubelet": check_kubelet(node.kubelet_dir),
        "plugins": _guarded(lambda: check_rivals(node, status, machine.cpus if machine else 0)),
        "devices": check_devices(machine, settings.devices, node.proc) if machine else unread,
        "quiet": _guarded(lambda: check_quiet(settings, status, node.sysfs, node.cgroup_root)),
        "pressure": _guarded(lambda: check_pressure(node.cgroup_root, settings.measure.interval_seconds)),
        "agent": agent,
    }


def _guarded(check: Callable[[], Finding]) -> Finding:
    try:
        return check()
    except (AgentUnreachable, OSError) as error:
        return warning(f"the check could not finish: {error}", "Run it again, as root.")


def _configuration(path: Path | None) -> tuple[Settings, Finding]:
    try:
        settings = load_settings(path)
        load_extensions(settings)
    except ConfigError as error:
        return Settings(), failure(
            str(error), "Correct the file; an agent that starts with it only observes."
        )
    if causes := [each.cause for each in config_warnings(settings)]:
        return settings, warning(f"{path}: {'. '.join(causes)}", "Change the file, which is valid meanwhile.")
    return settings, ok(f"{path} is valid" if path else "no file, so the defaults hold")


def _policies(settings: Settings, machine: Machine, status: Status | None) -> Finding | None:
    """A running agent knows the node's labels, so its verdict on the configuration wins."""
    found = (
        [x for x in status.warnings if MISFIT in x]
        if status
        else [x.message for x in misfits(settings, machine)]
    )
    if not found:
        return None
    return warning(". ".join(found), "Correct the policy, unless its pods never come to this node.")


def _hardware(sysfs: Path) -> tuple[Machine | None, Finding]:
    try:
        machine = read_machine(sysfs)
    except TopologyError as error:
        return None, failure(str(error), "Mount the host's /sys, and give its path with --sysfs.")
    counts = {
        "CPUs": machine.cpus.bit_count(),
        "sockets": len(machine.zones[Level.SOCKET]),
        "NUMA nodes": len(machine.nodes),
        "L3 caches": len(machine.zones[Level.L3]),
    }
    return machine, ok(", ".join(f"{what}: {count}" for what, count in counts.items()))


def _agent(node: Node) -> tuple[Status | None, Finding]:
    try:
        status = node.ask_agent()
    except AgentUnreachable as error:
        return None, failure(str(error), "Run as root. If the agent is stuck, read its log and restart it.")
    return status, check_agent(status.agent if status else None)
