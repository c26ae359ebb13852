"""Passes changes to and from the API server. It is imported only where there is one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from agent.daemon.bound_pods import BoundPods
from agent.daemon.config_watcher import ConfigWatcher
from agent.daemon.containers.registry import ContainerRegistry
from agent.daemon.controller import Controller
from agent.daemon.lifecycle import Lifecycle
from agent.daemon.status_source import VERSION
from agent.engine.engine import Engine
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import CapacityReport
from agent.kube.access import Access
from agent.kube.cluster import Cluster
from agent.kube.node_placement import DISCONNECTED, PLACING, STOPPED, Agent, placement_body
from agent.kube.objects import LightPod
from agent.status.source import StatusSource
from agent.workload.model import PodInfo
from topology.machine import Machine


class ClusterSync:
    """The listener that the cluster's client calls."""

    def __init__(
        self,
        access: Access,
        engine: Engine,
        controller: Controller,
        lifecycle: Lifecycle,
        registry: ContainerRegistry,
        config_watcher: ConfigWatcher,
        bound_pods: BoundPods,
        own_pod: str,
    ) -> None:
        self.status_source: StatusSource | None = None
        """It needs the cluster's client to be built, so it is given later."""
        self._own_pod = own_pod
        self._bound_pods = bound_pods
        self.cluster = Cluster(access, engine.settings.kubernetes, self)
        self._engine = engine
        self._controller = controller
        self._lifecycle = lifecycle
        self._registry = registry
        self._config_watcher = config_watcher

    def pod_info_changed(self, uid: str, info: PodInfo) -> None:
        if self._registry.entries_of(uid):
            self._lifecycle.set_pod_info(uid, info)

    def pod_changed(self, uid: str, pod: LightPod | None) -> None:
        self._bound_pods.pod_changed(uid, pod)

    def budgets_changed(self, allowed: Mapping[str, int]) -> None:
        self._controller.set_budgets(allowed)

    def labels_changed(self, labels: Mapping[str, str]) -> None:
        self._controller.set_node_labels(labels)
        self._config_watcher.set_labels(labels)

    def placement(self) -> tuple[Machine, CapacityReport] | None:
        return (
            (self._engine.machine, self._engine.capacity_report()) if self._controller.mode.places else None
        )

    def knows_pods(self, uids: Iterable[str]) -> bool:
        return self._controller.synchronized and all(map(self._registry.entries_of, uids))

    async def node_placement(self) -> dict[str, Any] | None:
        assert self.status_source
        await self.status_source.prepare_status()
        if not self._controller.mode.places:
            return None
        engine = self._engine
        return placement_body(
            Agent(VERSION, self._own_pod, PLACING if self._controller.synchronized else DISCONNECTED),
            engine.machine,
            engine.settings,
            self.status_source.status(),
            pods=engine.snapshot(),
            problems=engine.problems(),
            budgets=engine.budgets,
        )

    async def announce_stop(self) -> None:
        """Until an agent is back, nobody checks the hard rules of a pod that comes here."""
        await self.cluster.announce_stop(Agent(VERSION, self._own_pod, STOPPED))

    def placement_changed(self) -> None:
        if self._controller.knows_containers:
            self.cluster.placement_changed()

    def record_events(self, notices: Sequence[Notice]) -> None:
        """While the agent only observes, an Event about a move or a refusal would be untrue."""
        if not self._controller.mode.places:
            notices = [notice for notice in notices if notice.kind is NoticeKind.BAD_ANNOTATION]
        self.cluster.record(notices)
