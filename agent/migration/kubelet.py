"""A KubeletConfiguration: its CPU, memory and topology managers."""

from collections.abc import Sequence
from typing import Any

from agent.migration.setting import Setting
from agent.migration.translation import Translation
from agent.text import listed
from agent.workload.quantity import parse_bytes, parse_cpu
from topology.cpuset import format_list, parse_list

_MANAGERS = ("cpuManager", "memoryManager", "topologyManager", "reservedMemory", "reservedSystemCPUs")
_TOPOLOGY_POLICIES = ("none", "best-effort", "restricted", "single-numa-node")
_STEPS = (
    "Drain the node, and stop the kubelet.",
    "In the kubelet's configuration, set cpuManagerPolicy: none and memoryManagerPolicy: None, and remove "
    "cpuManagerPolicyOptions. Keep its reservations, which tell the scheduler what is left.",
    "Delete cpu_manager_state and memory_manager_state from the kubelet's directory, and start the kubelet.",
    "Delete the node's nearfar pod, which still sees the old files.",
)


class KubeletTranslator:
    """Later files win over earlier ones, as the kubelet's drop-in files do."""

    def __init__(self, files: Sequence[Setting], result: Translation) -> None:
        self._files, self._result = files, result
        self._placement: dict[str, Any] = {}
        """For the containers to which the static policy gives exclusive CPUs."""

    def _at(self, *path: str) -> Setting:
        *earlier, last = [x for file in self._files if (x := file.at(*path))] or [self._files[-1].at(*path)]
        for setting in earlier:
            self._result.drop(setting, f"{last.file} replaces it")
        return last

    def translate(self, *, beside_a_plugin: bool) -> None:
        result, policy = self._result, self._at("cpuManagerPolicy")
        static = policy.choice(("none", "static"), "none") == "static"
        self._reserved_cpus()
        if static:
            self._static_policy(policy)
            self._topology_manager()
        elif not beside_a_plugin:
            result.config["preferSharedCPUs"] = True
        has_memory_manager = self._memory_manager(static)
        guaranteed = {"qos": "Guaranteed"}
        result.add_policy("kubelet-static", guaranteed | {"wholeCPUs": True}, placement=self._placement)
        sharing = {"prefer-shared-cpus": True} if static else {}
        result.add_policy("kubelet-fractions", guaranteed | {"wholeCPUs": False}, preferences=sharing)
        result.steps += _STEPS if static or has_memory_manager else ()
        for file in self._files:
            self._leave_to_the_kubelet(file)

    def _reserved_cpus(self) -> None:
        if (cpus := self._at("reservedSystemCPUs")).text():
            self._result.set("reserved", "cpus", format_list(cpus.read(parse_list)))
            return
        shares = [self._at(key, "cpu") for key in ("kubeReserved", "systemReserved")]
        if milli := sum(share.read(parse_cpu) for share in shares if share):
            self._result.set("reserved", "count", -(-milli // 1000))

    def _static_policy(self, policy: Setting) -> None:
        result = self._result
        result.config |= {"preemption": False, "preferIsolatedCPUs": False}
        for how in (
            "a container that finds too few CPUs waits on shared ones, unless it has a hard rule. Then it is "
            "refused, and tried again on the same node. The kubelet rejects the pod instead",
            "CPUs of isolcpus are used only by containers with prefer-isolated-cpus",
            "the kubelet's PodResources API will list no exclusive CPUs; read nearfar's status instead",
        ):
            result.differs(policy, how)

        def option(name: str) -> Setting:
            return self._at("cpuManagerPolicyOptions", name)

        if option("strict-cpu-reservation").flag():
            result.set("reserved", "strict", True)
        if (whole := option("full-pcpus-only")).flag():
            self._placement["wholeCores"] = True
            result.differs(whole, "an odd request holds its spare thread idle, and is not rejected")
        if option("distribute-cpus-across-numa").flag():
            self._placement |= {"distribute": "numa", "distributeOver": "fewest"}
            how = "a container is refused if no NUMA nodes can give equal shares; the kubelet packs it then"
            result.differs(option("distribute-cpus-across-numa"), how)
        if (cores := option("distribute-cpus-across-cores")).flag():
            self._placement["threadsPerCore"] = 1
            result.differs(cores, "a container is refused if it would need two threads of one core")
        # Exclusive CPUs are always in as few sockets and caches as can be.
        option("align-by-socket").flag()
        option("prefer-align-cpus-by-uncorecache").flag()

    def _topology_manager(self) -> None:
        result, policy, scope = (
            self._result,
            self._at("topologyManagerPolicy"),
            self._at("topologyManagerScope"),
        )
        name = policy.choice(_TOPOLOGY_POLICIES, "none")
        if name == "single-numa-node":
            self._placement = {"within": "numa"} | self._placement
            result.set("kubernetes", "topologyPolicy", name)
        elif name == "restricted":
            result.differs(
                policy, "the fewest NUMA nodes are preferred, but a container is not refused for more"
            )
        if name != "none":
            how = "CPUs follow the devices that the kubelet chose. To require that, add strict.topologyhints"
            result.differs(policy, how)
        if scope.choice(("container", "pod"), "container") == "pod" and name != "none":
            result.config["colocatePods"] = True
            result.differs(
                scope, "a pod's containers are preferred in one NUMA node, but not refused otherwise"
            )

    def _memory_manager(self, static_cpus: bool) -> bool:
        result, policy = self._result, self._at("memoryManagerPolicy")
        if policy.choice(("None", "Static"), "None") == "None":
            if static_cpus:
                result.differs(policy, "exclusive CPUs are chosen near free memory, which is not pinned")
            return False
        result.pin_memory(policy)
        if not static_cpus:
            result.drop(policy, "memory follows CPUs here, and no container has exclusive ones")
            return True
        self._placement["localMemory"] = True
        result.differs(
            policy, "only containers with exclusive CPUs are held to their nodes, not all Guaranteed ones"
        )
        reserved = self._at("reservedMemory")
        sizes = []
        for item in reserved.items():
            item.at("numaNode").take()
            sizes += [size.read(parse_bytes)] if (size := item.at("limits", "memory")) else []
        if sizes:
            result.set("reserved", "memoryMiB", mib := -(-max(sizes) >> 20))
            result.differs(reserved, f"every NUMA node keeps the same amount, {mib} MiB")
        return True

    def _leave_to_the_kubelet(self, file: Setting) -> None:
        others = [x.take().path for x in list(file.left_over()) if not any(y in x.path for y in _MANAGERS)]
        if others:
            self._result.dropped.append(f"{file.file}: these stay the kubelet's own: {listed(others, 'and')}")
