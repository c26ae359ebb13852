"""Play manifests over several made-up nodes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from agent.config.model import Settings
from agent.dry_run.kubelet import Kubelet, with_arch
from agent.dry_run.pods import NewPod, pod_of, pods_of
from agent.dry_run.published import placement_of
from agent.dry_run.scheduler import Objection, Scheduler
from agent.engine.engine import Engine
from agent.extensions import load_extensions
from agent.manifests.gpus import GpuPool
from agent.manifests.objects import Remark
from agent.manifests.read import Manifests, PodBuilder, build_pods
from agent.manifests.templates import Template
from agent.manifests.to_run import WorkloadsToRun
from agent.manifests.workloads import Replica
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.node_fit.nodes import NodeFacts
from agent.text import listed
from agent.workload.gpu_names import is_whole_gpu
from agent.workload.quantity import parse_bytes
from topology.machine import Machine

_MOST_PODS = 110
"""The kubelet's default."""
_AMPLE = 1 << 62


class NodeSpec(NamedTuple):
    name: str
    machine: Machine
    labels: Mapping[str, str]
    settings: Settings


class PendingPod(Struct, frozen=True):
    namespace: str
    pod: str
    reasons: tuple[Objection, ...]


class ClusterPlan(NamedTuple):
    engines: dict[str, Engine]
    pending: list[PendingPod]
    warnings: list[str]


def plan_cluster(workloads: WorkloadsToRun, specs: Sequence[NodeSpec]) -> ClusterPlan:
    """Raises ManifestError and ConfigError."""
    manifests = build_pods(workloads, None, Settings())
    nodes = {spec.name: _Node(spec, workloads, manifests) for spec in specs}
    samples = [(x, pod_of(x, replicas[0])) for x, replicas in workloads.replicas if replicas]
    supplies = {name: _supplies(nodes, name) for _, x in samples for name in x.demands.use.requests}
    facts = [node.facts({name: x[node.name] for name, x in supplies.items()}) for node in nodes.values()]
    origins = {
        pod.pod.uid: (pod, template, replica)
        for template, replicas in workloads.replicas
        for replica, pod in pods_of(template, replicas, facts)
    }
    cluster = ClusterModel(lambda: 0.0)
    scheduler = Scheduler(cluster, facts)
    for node in nodes.values():
        node.publish(cluster)
    pending: dict[str, tuple[Objection, ...]] = dict.fromkeys(origins, ())
    # The rebalancer may make room for a pod that is Pending.
    while True:
        chosen = set()
        for pod, choice in scheduler.attempts([origins[uid][0] for uid in pending]):
            pending[pod.pod.uid] = choice.objections()
            if choice.best:
                del pending[pod.pod.uid]
                chosen.add(choice.best)
                nodes[choice.best].add(*origins[pod.pod.uid][1:])
                nodes[choice.best].publish(cluster)
        for name in chosen:
            nodes[name].kubelet.settle()
            nodes[name].publish(cluster)
        if not (chosen and pending):
            break
    remarks = [
        *(x for each in samples for x in _unchecked(*each)),
        *(x for n in nodes.values() for x in n.remarks()),
    ]
    left = [(origins[uid][0].pod, reasons) for uid, reasons in pending.items()]
    return ClusterPlan(
        {name: node.engine for name, node in nodes.items()},
        [PendingPod(pod.namespace, pod.name, reasons) for pod, reasons in left],
        list(dict.fromkeys([*manifests.warnings, *map(str, remarks)])),
    )


class _Node:
    def __init__(self, spec: NodeSpec, workloads: WorkloadsToRun, manifests: Manifests) -> None:
        self.name = spec.name
        self._labels = spec.labels
        self._budgets = workloads.budgets
        self.engine = Engine(
            with_arch(spec.machine, manifests, spec.settings), spec.settings, load_extensions(spec.settings)
        )
        self.engine.set_budgets(manifests.budgets)
        self.kubelet = Kubelet(self.engine)
        self.gpus = GpuPool(spec.machine)
        self._builders: dict[int, PodBuilder] = {}

    def facts(self, supplies: Mapping[str, int]) -> NodeFacts:
        """Its allocatable is what the agent does not reserve."""
        whole = self.engine.report().zones[0]
        memory = whole.memory.allocatable if whole.memory else _AMPLE
        allocatable = {**supplies, "cpu": whole.cpu.allocatable, "memory": memory, "pods": _MOST_PODS}
        labels = {"kubernetes.io/arch": self.engine.machine.arch or "", **self._labels}
        return NodeFacts(self.name, labels, (), allocatable, is_ready=True, is_cordoned=False)

    def add(self, template: Template, replica: Replica) -> None:
        if id(template) not in self._builders:
            machine, settings = self.engine.machine, self.engine.settings
            self._builders[id(template)] = PodBuilder(template, machine, self.gpus, self._budgets, settings)
        self.kubelet.add(self._builders[id(template)].build(replica))

    def publish(self, cluster: ClusterModel) -> None:
        cluster.set_placement(self.name, placement_of(self.name, self.engine))

    def remarks(self) -> Iterator[Remark]:
        return (remark for builder in self._builders.values() for remark in builder.remarks())


def _supplies(nodes: Mapping[str, _Node], resource: str) -> dict[str, int]:
    """What no machine shows is not counted, since its description may only lack it."""
    found = dict.fromkeys(nodes, 0)
    if resource.startswith("hugepages-"):
        size = parse_bytes(resource.removeprefix("hugepages-"))
        for name, node in nodes.items():
            found[name] = sum(x.hugepages.get(size, 0) for x in node.engine.machine.nodes.values())
    elif is_whole_gpu(resource):
        found = {name: node.gpus.count(resource) for name, node in nodes.items()}
    return found if any(found.values()) else dict.fromkeys(nodes, _AMPLE)


def _unchecked(template: Template, pod: NewPod) -> Iterator[Remark]:
    source = template.workload.source
    if pod.demands.unjudged:
        cause = f"a plan does not check that the pod has {listed(pod.demands.unjudged, 'and')}"
        yield source.remark(template.workload.template.at("spec"), cause)
