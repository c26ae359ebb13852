"""What the policies of nri-plugins and CRI Resource Manager have in common, and their topology-aware one."""

from agent.migration.setting import Setting
from agent.migration.translation import Translation
from agent.rules.preference_values import BURST_LEVELS, CPU_PRIORITIES
from agent.workload.quantity import parse_cpu
from topology.cpuset import format_list, parse_list

_EVERY_CPU = (1 << 8192) - 1
_SAME_KEYS = ("preferIsolatedCPUs", "preferSharedCPUs", "colocatePods", "colocateNamespaces")


def translate_resources(section: Setting, result: Translation) -> None:
    if reserved := section.at("reservedResources", "cpu"):
        kind, _, cpus = reserved.text().rpartition(":")
        if kind == "cpuset":
            result.set("reserved", "cpus", format_list(reserved.read(lambda _: parse_list(cpus))))
        else:
            result.set("reserved", "count", max(-(-reserved.read(parse_cpu) // 1000), 1))
        result.set("reserved", "strict", True)
    if available := section.at("availableResources", "cpu"):
        kind, _, cpus = available.text().rpartition(":")
        if kind not in ("cpuset", "exclude-cpuset"):
            result.drop(available, "only a list of CPUs can be carried over")
            return
        listed = available.read(lambda _: parse_list(cpus))
        if closed := _EVERY_CPU & ~listed if kind == "cpuset" else listed:
            taint = {"key": "unavailable", "effect": "NoExecute"}
            result.config["zones"] = [{"cpus": format_list(closed), "taints": [taint]}]
            result.differs(available, "the other CPUs get a taint, which a pod can tolerate")


def translate_pinning(section: Setting, result: Translation) -> None:
    off = {"cpu.preserve": not section.at("pinCPU").flag(True)}
    off["memory.preserve"] = not section.at("pinMemory").flag(True)
    if not off["memory.preserve"]:
        result.pin_memory(section.at("pinMemory") or section)
    result.add_policy("no-pinning", {}, preferences={name: True for name in off if off[name]})


def reserved_namespaces(section: Setting) -> list[str]:
    return list(dict.fromkeys(["kube-system", *section.at("reservedPoolNamespaces").texts()]))


def translate_topology_aware(section: Setting, result: Translation, *, bursts_in: str | None) -> None:
    """`bursts_in` is the program's default for unlimitedBurstable, if it has that setting."""
    config = result.config
    config |= {"reservedPoolNamespaces": reserved_namespaces(section), "sharedLevel": "numa"}
    config |= {key: section.at(key).flag() for key in _SAME_KEYS if section.at(key)}
    if bursts_in:
        level = section.at("unlimitedBurstable").choice(BURST_LEVELS, bursts_in)
        config["unlimitedBurstable"] = BURST_LEVELS[level].value
    config["placementFile"] = "all"
    translate_pinning(section, result)
    if priority := CPU_PRIORITIES[section.at("defaultCPUPriority").choice(CPU_PRIORITIES, "none")]:
        result.add_policy("cpu-priority", {}, preferences={"prefer-cpu-priority": priority})
    for how in (
        "a container that finds too few CPUs waits on shared ones, or preempts; its creation does not fail",
        "shared containers are moved while they run, to meet rules",
        "cpu.preserve, prefer-reserved-cpus and rules about other namespaces need trustedNamespaces",
        "a container without a memory limit keeps all DRAM nodes, and none gets other kinds unless it asks",
        "the CFS quota of an exclusive container is lifted, and CPU shares are left alone",
        "the file in a container is /.nearfar/placement, not resources.sh",
    ):
        result.differs(section, how)
