"""Joins the agent to the API server. It is imported only where there is one."""

from collections.abc import Mapping, Sequence

from agent.daemon.config_watcher import Configurator
from agent.daemon.controller import Steward
from agent.daemon.status_source import Desk
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import CapacityReport
from agent.kube.access import Access
from agent.kube.cluster import Cluster
from agent.workload.model import Standing
from topology.machine import Machine


class KubernetesBridge:
    """The listener that the cluster's client calls."""

    def __init__(self, access: Access, steward: Steward, configurator: Configurator) -> None:
        self.cluster = Cluster(access, steward.engine.settings.kubernetes, self)
        self._steward = steward
        self._configurator = configurator
        steward.on_change.append(self._changed)
        steward.announcer.listeners.append(self._record)

    def attend(self, desk: Desk) -> None:
        desk.warnings.append(self.cluster.warnings)
        desk.on_release.append(self.cluster.withdraw)

    def standing_changed(self, uid: str, standing: Standing) -> None:
        if self._steward.population.entries_of(uid):
            self._steward.set_standing(uid, standing)

    def budgets_changed(self, allowed: Mapping[str, int]) -> None:
        self._steward.decide("a disruption budget changed", lambda: self._steward.engine.set_budgets(allowed))

    def labels_changed(self, labels: Mapping[str, str]) -> None:
        self._steward.node_labels = dict(labels)
        self._steward.keeper.touch()
        self._configurator.set_labels(labels)

    def placement(self) -> tuple[Machine, CapacityReport] | None:
        steward = self._steward
        return (steward.engine.machine, steward.engine.capacity_report()) if steward.mode.places else None

    def _changed(self) -> None:
        # Before the first Synchronize the node would look empty.
        if self._steward.inherited is None:
            self.cluster.placement_changed()

    def _record(self, notices: Sequence[Notice]) -> None:
        """While the agent only observes, an Event about a move or a refusal would be untrue."""
        if not self._steward.mode.places:
            notices = [notice for notice in notices if notice.kind is NoticeKind.BAD_ANNOTATION]
        self.cluster.record(notices)
