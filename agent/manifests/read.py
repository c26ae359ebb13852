"""Turns manifests into the pods and containers that a node would see."""

import hashlib
import itertools
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from agent.devices.named import named_hints
from agent.manifests.budgets import Budget
from agent.manifests.objects import ManifestError, Remark
from agent.manifests.templates import Template, survey_manifests
from agent.manifests.workloads import MOST_REPLICAS, Replica, without_parents
from agent.rules.compile import compile_pod
from agent.rules.container_names import unknown_names
from agent.workload.model import Container, Pod, Resources
from topology.machine import Machine

__all__ = ["ManifestError", "Manifests", "PlannedPod", "read_manifests"]


@dataclass(frozen=True, slots=True)
class PlannedPod:
    pod: Pod
    init: tuple[Container, ...]
    """The containers that run to their end, one by one."""
    containers: tuple[Container, ...]
    """Those that stay, sidecars first."""


@dataclass(frozen=True, slots=True)
class Manifests:
    pods: list[PlannedPod]
    budgets: dict[str, int]
    """The disruptions allowed, by namespace/name."""
    warnings: list[str]


def read_manifests(paths: Sequence[str], machine: Machine | None = None) -> Manifests:
    """Read files, folders and "-" for standard input. With a machine, nearDevices is looked up in it."""
    survey = survey_manifests(paths)
    remarks = survey.remarks + survey.skipped
    budgets = {budget.path: budget for budget in survey.budgets}
    pods: list[PlannedPod] = []
    for template, replicas in _named_replicas(_templates_to_run(survey.templates, remarks)):
        builder = _PodBuilder(template, machine, list(budgets.values()))
        remarks += builder.remarks
        pods += map(builder.build, replicas)
    selected = Counter(path for planned in pods for path in planned.pod.standing.budgets)
    warnings = list(dict.fromkeys(map(str, remarks)))
    if not pods:
        warnings.append("the manifests make no pods")
    return Manifests(
        pods, {path: budget.allowed(selected[path]) for path, budget in budgets.items()}, warnings
    )


def _templates_to_run(templates: list[Template], remarks: list[Remark]) -> list[Template]:
    """As under `kubectl apply`, a later object replaces an earlier one of its name."""
    childless = set(map(id, without_parents([template.workload for template in templates])))
    distinct: dict[object, Template] = {}
    for template in templates:
        if id(template.workload) not in childless:
            continue
        source = template.workload.source
        key = (source.kind, source.namespace, source.name or id(source))
        if earlier := distinct.get(key):
            place = f"{earlier.workload.source.file}, line {earlier.workload.source.node.line}"
            remarks.append(
                source.remark(source.node, f"the {source.kind} {source.name} replaces that of {place}")
            )
        distinct[key] = template
    return list(distinct.values())


def _named_replicas(templates: list[Template]) -> list[tuple[Template, list[Replica]]]:
    """Give every pod a name of its own. Names that Kubernetes would keep as they are come first."""
    if (count := sum(len(template.workload.replicas) for template in templates)) > MOST_REPLICAS:
        raise ManifestError(f"the manifests make {count} pods; the limit is {MOST_REPLICAS}")
    taken: set[tuple[str, str]] = set()
    named: dict[int, list[Replica]] = {}
    for template in sorted(templates, key=_has_made_up_names):
        namespace = template.workload.source.namespace
        replicas = named[id(template)] = []
        for replica in template.workload.replicas:
            names = itertools.chain([replica.name], (f"{replica.name}-{n}" for n in itertools.count(2)))
            name = next(name for name in names if (namespace, name) not in taken)
            taken.add((namespace, name))
            replicas.append(replica._replace(name=name))
    return [(template, named[id(template)]) for template in templates]


def _has_made_up_names(template: Template) -> bool:
    source = template.workload.source
    return not source.name or source.kind not in ("Pod", "StatefulSet")


class _PodBuilder:
    def __init__(self, template: Template, machine: Machine | None, budgets: list[Budget]) -> None:
        self._template = template
        self._machine = machine
        self._budgets = budgets
        # Holding the compiled rules lets every replica share them.
        self._rules = compile_pod(template.annotations)
        self._misnamed = unknown_names(self._rules, template.container_names)
        self.remarks = [
            Remark(
                template.workload.source.file,
                template.line_of(finding),
                f"{finding.annotation}: {finding.cause}",
            )
            for finding in self._misnamed
            if finding.container is None
        ]

    def build(self, replica: Replica) -> PlannedPod:
        template = self._template
        namespace = template.workload.source.namespace
        uid = str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{replica.name}"))
        labels = template.labels | replica.labels
        budgets = tuple(budget.path for budget in self._budgets if budget.selects(namespace, labels))
        pod = Pod(
            id=_runtime_id(uid),
            uid=uid,
            namespace=namespace,
            name=replica.name,
            qos=template.shape.qos,
            rules=compile_pod(template.annotations, labels),
            labels=labels | _kubelet_labels(namespace, replica.name, uid),
            total=template.shape.total,
            standing=replace(template.standing, budgets=budgets),
        )
        init, staying = (
            tuple(self._container(pod, name, resources) for name, resources in group.items())
            for group in (template.shape.init, template.shape.containers)
        )
        return PlannedPod(pod, init, staying)

    def _container(self, pod: Pod, name: str, resources: Resources) -> Container:
        wanted = pod.rules.for_container(name).near_devices
        devices, warnings = named_hints(self._machine, wanted) if self._machine and wanted else ((), ())
        return Container(
            id=_runtime_id(f"{pod.uid}/{name}"),
            name=name,
            pod=pod,
            resources=resources,
            labels=_kubelet_labels(pod.namespace, pod.name, pod.uid) | {"io.kubernetes.container.name": name},
            devices=devices,
            warnings=(
                *warnings,
                *(finding.message for finding in self._misnamed if finding.container == name),
            ),
        )


def _runtime_id(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()


def _kubelet_labels(namespace: str, name: str, uid: str) -> dict[str, str]:
    return {
        "io.kubernetes.pod.name": name,
        "io.kubernetes.pod.namespace": namespace,
        "io.kubernetes.pod.uid": uid,
    }
