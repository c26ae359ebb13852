"""systemd writes the values that it has stored over its cgroups, and what must hold afterwards."""

from cgroups.paths import locate
from tests.simulation.node import parts_of, quota_text, spec_files
from topology.cpuset import format_list

REPAIR_SECONDS = 0.1


def scopes(node):
    """Return the containers whose cgroups are systemd's."""
    with_cgroups = filter(node.has_cgroup, node.containers.values())
    return [each for each in with_cgroups if node.kernel.belongs_to_systemd(parts_of(each))]


def write_back(node, containers, *, empties=True):
    """Also writes their pods' quotas. Without `empties`, the kernel refuses to empty a cpuset in use."""
    for container in containers:
        for name, value in spec_files(container).items():
            if value or empties:
                node.kernel.overwrite(parts_of(container), name, value)
        pod = node.pods[container.pod_sandbox_id]
        node.kernel.overwrite(locate(pod.linux.cgroup_parent), "cpu.max", quota_text(pod.linux.pod_resources))


def cpusets(node, containers):
    return {each.id: (node.cpus(each), node.kernel.mems(parts_of(each))) for each in containers}


def check_repaired(node, containers):
    for container in containers:
        desired, pod = node.agent.containers[container.id].desired, node.pods[container.pod_sandbox_id]
        found = node.cpus(container), node.kernel.mems(parts_of(container))
        assert desired.cpus in (None, found[0]), f"systemd's CPUs stay in {container.id}"
        assert desired.mems in (None, found[1]), f"systemd's nodes stay in {container.id}"
        quotas = {node.files(container)["cpu.max"], node.pod_files(pod)["cpu.max"]}
        assert quotas == {"max 100000"} or not desired.unthrottled, f"systemd throttles {container.id}"


def check_harmless(node, before):
    """`before` has the cpusets from before the write-back. None may lose memory, or shrink to a sliver."""
    total = node.kernel.machine.cpus.bit_count()
    for key, (had_cpus, had_mems) in before.items():
        container = node.containers[key]
        cpus, mems = cpusets(node, [container])[key]
        assert not had_mems & ~mems, f"{key} is back on the memory nodes {format_list(mems)}"
        enough = max(total / 2, container.linux.resources.cpu.quota.value / 100_000)
        is_sliver = cpus.bit_count() < enough and had_cpus & ~cpus
        assert not is_sliver, f"{key} is back on the sliver {format_list(cpus)}"


def check_no_watches(node):
    events = node.kernel.events
    assert not (events and events.watches), f"inotify watches are left: {events.watches}"
