"""Joins the agent to the API server. It is imported only where there is one."""

from collections.abc import Mapping, Sequence

from agent.daemon.config_watcher import ConfigWatcher
from agent.daemon.controller import Controller
from agent.daemon.status_source import AgentStatusSource
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import CapacityReport
from agent.kube.access import Access
from agent.kube.cluster import Cluster
from agent.workload.model import Standing
from topology.machine import Machine


class ClusterSync:
    """The listener that the cluster's client calls."""

    def __init__(self, access: Access, controller: Controller, config_watcher: ConfigWatcher) -> None:
        self.cluster = Cluster(access, controller.engine.settings.kubernetes, self)
        self._controller = controller
        self._config_watcher = config_watcher
        controller.on_change.append(self._changed)
        controller.notices_out.listeners.append(self._record)

    def attend(self, status_source: AgentStatusSource) -> None:
        status_source.warnings.append(self.cluster.warnings)
        status_source.on_release.append(self.cluster.withdraw)

    def standing_changed(self, uid: str, standing: Standing) -> None:
        if self._controller.registry.entries_of(uid):
            self._controller.set_standing(uid, standing)

    def budgets_changed(self, allowed: Mapping[str, int]) -> None:
        self._controller.decide(
            "a disruption budget changed", lambda: self._controller.engine.set_budgets(allowed)
        )

    def labels_changed(self, labels: Mapping[str, str]) -> None:
        self._controller.node_labels = dict(labels)
        self._controller.record_writer.touch()
        self._config_watcher.set_labels(labels)

    def placement(self) -> tuple[Machine, CapacityReport] | None:
        controller = self._controller
        return (
            (controller.engine.machine, controller.engine.capacity_report())
            if controller.mode.places
            else None
        )

    def _changed(self) -> None:
        # Before the first Synchronize the node would look empty.
        if self._controller.inherited is None:
            self.cluster.placement_changed()

    def _record(self, notices: Sequence[Notice]) -> None:
        """While the agent only observes, an Event about a move or a refusal would be untrue."""
        if not self._controller.mode.places:
            notices = [notice for notice in notices if notice.kind is NoticeKind.BAD_ANNOTATION]
        self.cluster.record(notices)
