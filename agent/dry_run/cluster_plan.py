"""Play manifests over several made-up nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec import Struct

from agent.config.model import Settings
from agent.dry_run.kubelet import Kubelet, with_arch
from agent.dry_run.pods import NewPod, pod_of, pods_of
from agent.dry_run.published import placement_of, placement_with
from agent.dry_run.scheduler import Objection, Scheduler
from agent.dry_run.shared_trials import SharedTrials, tells_replicas_apart
from agent.engine.engine import Engine
from agent.engine.report import ZoneReport
from agent.extensions import load_extensions
from agent.kube.node_placement import Contents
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


class _Origin(NamedTuple):
    pod: NewPod
    template: Template
    replica: Replica


@dataclass(eq=False)
class _Model:
    """The nodes that have the same machine and settings."""

    first: NodeSpec
    machine: Machine
    """With an architecture, which the spec's may lack."""
    empty: Contents
    """The NodePlacement's contents for such a node without pods."""
    whole: ZoneReport


def plan_cluster(workloads: WorkloadsToRun, specs: Sequence[NodeSpec]) -> ClusterPlan:
    """Raises ManifestError and ConfigError."""
    manifests = build_pods(workloads, None, Settings())
    models: list[_Model] = []
    nodes = {x.name: _Node(x, _model_of(x, models, manifests), workloads, manifests) for x in specs}
    samples = [(x, pod_of(x, replicas[0])) for x, replicas in workloads.replicas if replicas]
    facts = _facts(nodes, [pod for _, pod in samples])
    origins = {
        pod.pod.uid: _Origin(pod, template, replica)
        for template, replicas in workloads.replicas
        for replica, pod in pods_of(template, replicas, facts)
    }
    shared = _shared_trials(workloads, origins, models)
    pending = _schedule(origins, nodes, facts, shared)
    remarks = [
        *(x for each in samples for x in _unchecked(*each)),
        *(x for n in nodes.values() for x in n.remarks()),
    ]
    return ClusterPlan(
        {name: node.engine for name, node in nodes.items()},
        pending,
        list(dict.fromkeys([*manifests.warnings, *map(str, remarks)])),
    )


def _model_of(spec: NodeSpec, models: list[_Model], manifests: Manifests) -> _Model:
    """Find the node's model in the list, or add it."""
    for model in models:
        if model.first.machine is spec.machine and model.first.settings == spec.settings:
            return model
    machine = with_arch(spec.machine, manifests, spec.settings)
    engine = Engine(machine, spec.settings, load_extensions(spec.settings))
    models.append(_Model(spec, machine, placement_of(spec.name, engine).contents(), engine.report().zones[0]))
    return models[-1]


def _facts(nodes: Mapping[str, "_Node"], samples: Sequence[NewPod]) -> list[NodeFacts]:
    resources = dict.fromkeys(name for pod in samples for name in pod.requirements.use.requests)
    supplies = {name: _supplies(nodes, name) for name in resources}
    return [node.facts({name: x[node.name] for name, x in supplies.items()}) for node in nodes.values()]


def _shared_trials(
    workloads: WorkloadsToRun, origins: Mapping[str, _Origin], models: Sequence[_Model]
) -> SharedTrials | None:
    labels = {
        key
        for _, replicas in workloads.replicas
        for replica in replicas
        for key, _ in replica.labels.items() ^ replicas[0].labels.items()
    }
    # With matchLabelKeys, a pod's rules depend on which labels it has.
    pods = {(id(x.template), *x.replica.labels): x.pod.pod for x in origins.values()}.values()
    if any(tells_replicas_apart(model.first.settings, pods, labels) for model in models):
        return None
    return SharedTrials({uid: id(origin.template) for uid, origin in origins.items()}, labels)


def _schedule(
    origins: Mapping[str, _Origin],
    nodes: Mapping[str, "_Node"],
    facts: Sequence[NodeFacts],
    shared: SharedTrials | None,
) -> list[PendingPod]:
    """Bring each pod to its best node, and return those that find none."""
    cluster = ClusterModel(lambda: 0.0)
    scheduler = Scheduler(cluster, facts, shared=shared)
    for node in nodes.values():
        node.publish(cluster, shared)
    pending: dict[str, tuple[Objection, ...]] = dict.fromkeys(origins, ())
    # The rebalancer may make room for a pod that is Pending.
    while True:
        chosen = set()
        for pod, choice in scheduler.attempts([origins[uid].pod for uid in pending]):
            uid = pod.pod.uid
            if choice.best:
                del pending[uid]
                chosen.add(choice.best)
                nodes[choice.best].add(origins[uid].template, origins[uid].replica)
                nodes[choice.best].publish(cluster, shared)
            else:
                pending[uid] = choice.objections()
        for name in chosen:
            nodes[name].kubelet.settle()
            nodes[name].publish(cluster, shared)
        if not (chosen and pending):
            break
    left = [(origins[uid].pod.pod, reasons) for uid, reasons in pending.items()]
    return [PendingPod(pod.namespace, pod.name, reasons) for pod, reasons in left]


class _Node:
    def __init__(
        self, spec: NodeSpec, model: _Model, workloads: WorkloadsToRun, manifests: Manifests
    ) -> None:
        self.name = spec.name
        self._labels = spec.labels
        self._model = model
        self._budgets = workloads.budgets
        self.engine = Engine(model.machine, model.first.settings, load_extensions(spec.settings))
        self.engine.set_budgets(manifests.budgets)
        self.kubelet = Kubelet(self.engine)
        self.gpus = GpuPool(spec.machine)
        self._builders: dict[int, PodBuilder] = {}

    def facts(self, supplies: Mapping[str, int]) -> NodeFacts:
        """The node's allocatable is all that the agent does not reserve."""
        whole = self._model.whole
        memory = whole.memory.allocatable if whole.memory else _AMPLE
        allocatable = {**supplies, "cpu": whole.cpu.allocatable, "memory": memory, "pods": _MOST_PODS}
        labels = {"kubernetes.io/arch": self.engine.machine.arch or "", **self._labels}
        return NodeFacts(self.name, labels, (), allocatable, is_ready=True, is_cordoned=False)

    def add(self, template: Template, replica: Replica) -> None:
        if id(template) not in self._builders:
            machine, settings = self.engine.machine, self.engine.settings
            self._builders[id(template)] = PodBuilder(template, machine, self.gpus, self._budgets, settings)
        self.kubelet.add(self._builders[id(template)].build(replica))

    def publish(self, cluster: ClusterModel, shared: SharedTrials | None) -> None:
        pods, budgets = self.engine.snapshot(), self.engine.budgets
        cluster.set_placement(self.name, placement_with(self._model.empty, self.name, pods, budgets))
        if shared:
            shared.note_node(self.name, self._model, pods.values(), budgets)

    def remarks(self) -> Iterator[Remark]:
        return (remark for builder in self._builders.values() for remark in builder.remarks())


def _supplies(nodes: Mapping[str, _Node], resource: str) -> dict[str, int]:
    """Return each node's amount. If no machine has any, assume plenty: descriptions may omit devices."""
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
    if pod.requirements.unjudged:
        cause = f"a plan does not check that the pod has {listed(pod.requirements.unjudged, 'and')}"
        yield source.remark(template.workload.template.at("spec"), cause)
