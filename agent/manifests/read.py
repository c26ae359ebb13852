"""Turns manifests into the pods and containers that a node would see."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from agent.config.model import Settings
from agent.demand.effective_rules import pod_rules_under
from agent.devices.found import hints_from
from agent.devices.query import Hints
from agent.documents.files import collector_paused
from agent.manifests.budgets import Budget
from agent.manifests.gpus import GpuPool, TooFewGpus, sightings_of
from agent.manifests.objects import Remark
from agent.manifests.templates import Template, survey_manifests
from agent.manifests.to_run import WorkloadsToRun, uid_of, workloads_to_run
from agent.manifests.workloads import Replica
from agent.rules.compile import compile_pod
from agent.rules.container_names import unknown_names
from agent.workload.build import build_container, build_pod
from agent.workload.model import Container, Pod, Resources
from topology.machine import Device, Machine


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


@collector_paused()
def read_manifests(
    paths: Sequence[str], machine: Machine | None = None, settings: Settings | None = None
) -> Manifests:
    """Read files, folders and "-" for standard input. With a machine, containers get its devices.

    The settings matter where a policy names devices.
    """
    return build_pods(workloads_to_run(survey_manifests(paths)), machine, settings or Settings())


def build_pods(workloads: WorkloadsToRun, machine: Machine | None, settings: Settings) -> Manifests:
    gpus = GpuPool(machine) if machine else None
    remarks = list(workloads.remarks)
    pods: list[PlannedPod] = []
    for template, replicas in workloads.replicas:
        builder = PodBuilder(template, machine, gpus, workloads.budgets, settings)
        pods += map(builder.build, replicas)
        remarks += builder.remarks()
    selected = Counter(path for planned in pods for path in planned.pod.info.budgets)
    warnings = list(dict.fromkeys(map(str, remarks)))
    if not pods:
        warnings.append("the manifests make no pods")
    return Manifests(pods, {x.path: x.allowed(selected[x.path]) for x in workloads.budgets}, warnings)


class PodBuilder:
    def __init__(
        self,
        template: Template,
        machine: Machine | None,
        gpus: GpuPool | None,
        budgets: list[Budget],
        settings: Settings,
    ) -> None:
        self._template = template
        self._machine = machine
        self._gpus = gpus
        self._budgets = budgets
        self._settings = settings
        # Holding the compiled rules lets every replica share them.
        self._rules = compile_pod(template.annotations)
        self._misnamed = unknown_names(self._rules, template.container_names)
        self._without_gpus: list[TooFewGpus] = []

    def remarks(self) -> Iterator[Remark]:
        """Yield what there is to say about the pods that were built."""
        template = self._template
        workload, file = template.workload, template.workload.source.file
        for finding in self._misnamed:
            if finding.container is None:
                yield Remark(file, template.line_of(finding), f"{finding.annotation}: {finding.cause}")
        if lacking := self._without_gpus:
            count = len(workload.replicas)
            whom = (
                f"{len(lacking)} of the {count} pods of " * (count > 1)
                + f"the {workload.source.kind} {workload.name}"
            )
            yield Remark(file, lacking[0].request.line, f"no GPUs for {whom}: {lacking[0]}")
        if self._machine:
            for resource, line in template.devices.others.items():
                yield Remark(file, line, f"a plan has no devices for {resource}; name them in nearDevices")

    def build(self, replica: Replica) -> PlannedPod:
        template = self._template
        namespace = template.workload.source.namespace
        uid = uid_of(namespace, replica.name)
        labels = template.labels | replica.labels
        budgets = tuple(budget.path for budget in self._budgets if budget.selects(namespace, labels))
        pod = build_pod(
            namespace,
            replica.name,
            uid,
            runtime_id=_runtime_id(uid),
            qos=template.shape.qos,
            rules=compile_pod(template.annotations, labels),
            labels=labels,
            total=template.shape.total,
            info=replace(template.info, budgets=budgets),
        )
        gpus, lack = self._allocate_gpus()
        init, staying = (
            tuple(self._container(pod, name, each, gpus.get(name, []), lack) for name, each in group.items())
            for group in (template.shape.init, template.shape.containers)
        )
        devices = {x.name: x.devices for x in staying if x.devices}
        if devices:
            staying = tuple(x.with_mates_devices(devices) for x in staying)
        return PlannedPod(pod, init, staying)

    def _allocate_gpus(self) -> tuple[dict[str, list[Device]], TooFewGpus | None]:
        """A pod that gets none is still placed, since a copy of sysfs may lack the devices."""
        requests = self._template.devices.gpus
        try:
            return self._gpus.allocate(
                requests, self._template.shape.init
            ) if self._gpus and requests else {}, None
        except TooFewGpus as lack:
            self._without_gpus.append(lack)
            return {}, lack

    def _container(
        self, pod: Pod, name: str, resources: Resources, gpus: list[Device], lack: TooFewGpus | None
    ) -> Container:
        rules = pod_rules_under(build_container(pod, name, resources), self._settings).for_container(name)
        request = self._template.devices.gpus.get(name)
        hints = Hints()
        if self._machine and (rules.near_devices or gpus):
            seen = sightings_of(request.resource, gpus) if request and gpus else ()
            hints = hints_from(self._machine, seen, rules.preferences.hints, rules.near_devices)
        return build_container(
            pod,
            name,
            resources,
            runtime_id=_runtime_id(f"{pod.uid}/{name}"),
            devices=hints.devices,
            warnings=(
                *hints.warnings,
                *([f"it is placed without GPUs: {lack}"] if request and lack else []),
                *(finding.message for finding in self._misnamed if finding.container == name),
            ),
            holds_gpu=request is not None,
            missing_devices=hints.missing,
        )


def _runtime_id(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()
