"""A check for other programs that set containers' cpusets. NRI has no list of plugins to ask for."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

from agent.doctor.model import Finding, Node, failure, ok, skipped, warning
from agent.kube.kubelet_policy import static_managers
from agent.rules.model import QuietLevel
from agent.status.source import Status
from topology.cpuset import CpuSet, format_list, parse_list, union
from topology.files import entries, read_list, read_text

_KNOWN_RIVAL = re.compile(r"topology-aware|balloons|nri-resource-policy|cri-resmgr|dracpu|dra-driver-cpu")
_CONTAINER_ID = re.compile(r"(?:cri-containerd-|crio-)?([0-9a-f]{64})(?:\.scope)?")
_SECOND_LOOK_SECONDS = 0.5
_REMEDY = (
    "Uninstall it, or run nearfar with `apply: release`. When two NRI plugins set one container's "
    "cpuset, the runtime refuses to create the container."
)


def check_rivals(node: Node, status: Status | None, online: CpuSet) -> Finding:
    if rivals := sorted({*_launched_rivals(node.plugin_dir), *_running_rivals(node.proc)}):
        return failure(f"another program sets cpusets: {', '.join(rivals)}", _REMEDY)
    agent = status.agent if status else None
    finding = None
    if agent and agent.leftover_pins:
        return skipped("nearfar's own pins are still there, so another program's cannot be told apart")
    if agent is None or agent.observes or agent.released:
        finding = None if static_managers(node.kubelet_dir) else _pinned_by_another(node.cgroup_root, online)
    # Under `apply: runtime` a change may rightly wait for the runtime's next event.
    elif status and agent.apply == "cgroup" and agent.ready:
        finding = _overwritten(node, status)
    return finding or ok("no sign of another program that sets cpusets")


def _launched_rivals(folder: Path) -> Iterator[str]:
    for name in entries(str(folder)):
        if _KNOWN_RIVAL.search(name) and os.access(folder / name, os.X_OK):
            yield str(folder / name)


def _running_rivals(proc: Path) -> Iterator[str]:
    for pid in filter(str.isdigit, entries(str(proc))):
        program = os.path.basename((read_text(f"{proc}/{pid}/cmdline") or "").partition("\0")[0])
        if _KNOWN_RIVAL.match(program):
            yield f"{program} (process {pid})"


def _container_cpusets(root: Path) -> dict[str, CpuSet]:
    """Return what has been written to each pod's containers, by id. Docker's are nobody's rivals."""
    cpusets = {}
    for folder, _, _ in os.walk(root):
        parent, name = os.path.split(os.path.relpath(folder, root))
        if "pod" in parent and (match := _CONTAINER_ID.fullmatch(name)):
            cpusets[match[1]] = read_list(f"{folder}/cpuset.cpus") or 0
    return {container: cpus for container, cpus in cpusets.items() if cpus}


def _pinned_by_another(root: Path, online: CpuSet) -> Finding | None:
    pinned = [(name, cpus) for name, cpus in _container_cpusets(root).items() if online & ~cpus]
    if not pinned:
        return None
    name, cpus = min(pinned)
    return warning(
        f"container {name[:12]} is pinned to {format_list(cpus)}{_and_more(len(pinned))}, "
        "though nearfar is placing nothing",
        f"If an earlier nearfar did that, all is well. Otherwise find the plugin that did. {_REMEDY}",
    )


def _overwritten(node: Node, status: Status) -> Finding | None:
    """A write may be on its way, so only a difference that is still there a moment later counts."""
    first = set(_differences(status, _container_cpusets(node.cgroup_root)))
    if not first:
        return None
    time.sleep(_SECOND_LOOK_SECONDS)
    again = node.ask_agent()
    if not again:
        return None
    lasting = first.intersection(_differences(again, _container_cpusets(node.cgroup_root)))
    if not lasting:
        return None
    remedy = f"Look for another NRI plugin, or a tuning daemon, that writes cpuset.cpus. {_REMEDY}"
    return warning(f"{min(lasting)}{_and_more(len(lasting))}", remedy)


def _differences(status: Status, cpusets: Mapping[str, CpuSet]) -> Iterator[str]:
    quiet = (each for each in status.containers if each.quiet and each.quiet.level != QuietLevel.NONE)
    partitioned = union(parse_list(each.exclusive) for each in quiet)
    for container in status.containers:
        actual = cpusets.get(container.id)
        # A container that was left alone has no CPUs in the status.
        given = parse_list(container.cpus)
        # A shared container's file may name the CPUs of partitions. The kernel keeps it off them.
        if actual and given and actual & (given | ~partitioned) != given:
            path = f"{container.namespace}/{container.pod}/{container.name}"
            yield f"{path} has CPUs {format_list(actual)}, and nearfar gave it {container.cpus}"


def _and_more(count: int) -> str:
    return f" (and {count - 1} more)" if count > 1 else ""
