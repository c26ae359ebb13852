"""PriorityClass objects, applied to pods as the API server's admission does."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from agent.manifests.objects import KubeObject, ManifestError, Remark, noting
from agent.manifests.workloads import Workload
from agent.rules.affinity import INT32
from agent.text import did_you_mean, quoted
from agent.workload.model import PodInfo
from agent.workload.pod_info import preempts


class _PriorityClass(NamedTuple):
    value: int
    preempts: bool = True


_SYSTEM_CLASSES = {
    "system-cluster-critical": _PriorityClass(2_000_000_000),
    "system-node-critical": _PriorityClass(2_000_001_000),
}


class PriorityClasses:
    def __init__(
        self,
        objects: Iterable[KubeObject],
        errors: list[ManifestError],
        in_cluster: Sequence[KubeObject] = (),
    ) -> None:
        self._searched = "the manifests or the cluster" if in_cluster else "the manifests"
        self._classes = dict(_SYSTEM_CLASSES)
        defaults = []
        for source in (*in_cluster, *objects):
            if source.kind != "PriorityClass":
                continue
            with noting(errors, source.file):
                found = _PriorityClass(source.node.at("value").integer(*INT32), preempts(source.node))
                is_default = source.node.at("globalDefault")
                self._classes[source.name] = found
                if not is_default.is_null and is_default.boolean():
                    defaults.append(found)
        self._default = min(defaults, default=None)

    def apply(self, info: PodInfo, workload: Workload, skipped: list[Remark]) -> PodInfo:
        """Return the pod info with its class's priority and policy, unless the spec has a priority."""
        if info.priority is not None:
            return info
        node = workload.template.at("spec", "priorityClassName")
        name = node.text_or("")
        found = self._classes.get(name) if name else self._default
        if found is not None:
            return replace(info, priority=found.value, preempts=info.preempts and found.preempts)
        if name:
            cause = f"the PriorityClass {quoted(name)} is not in {self._searched}, so the pod has no priority"
            skipped.append(workload.source.remark(node, cause + did_you_mean(name, self._classes)))
        return info
