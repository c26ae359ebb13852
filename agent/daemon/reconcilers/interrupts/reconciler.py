"""Keeps movable interrupts off the CPUs of containers at the quiet level `interrupts` or above."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import Services
from agent.daemon.reconcilers.pass_reconciler import PassReconciler
from agent.daemon.reconcilers.passes import Pass
from agent.demand.demand import Demand
from agent.rules.model import QuietLevel

if TYPE_CHECKING:
    from agent.daemon.reconcilers.interrupts.affinities import Outcome


class InterruptReconciler(PassReconciler):
    """It sets `container.interrupts`."""

    name = "interrupts"
    subject = "an interrupt's affinity"
    awaited = "interrupts to leave its CPUs"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._last: Outcome | None = None

    def concerns(self, demand: Demand) -> bool:
        return demand.quiet.level.includes(QuietLevel.INTERRUPTS)

    def left(self, container: TrackedContainer) -> None:
        container.interrupts = None
        if not self.demands:
            self._last = None

    def plan(self, demands: Mapping[TrackedContainer, Demand]) -> "Pass[Outcome]":
        from agent.daemon.reconcilers.interrupts.affinities import Holder, Wanted, run_pass

        config = self.config
        holders = {
            each.id: Holder(
                each.desired.exclusive, each.held_cpus, demand.quiet.irq_affinity, demand.quiet.housekeeping
            )
            for each, demand in demands.items()
        }
        wanted = Wanted(holders, config.machine, config.settings.quiet.claimable_interrupts)
        return Pass(partial(run_pass, self._services.host, wanted, self._last), self._done)

    def _done(self, outcome: "Outcome") -> None:
        self._last = outcome if self.demands else None
        self.faults = outcome.faults
        for container in self.demands:
            container.interrupts = outcome.remaining.get(container.id)
            self.set_warnings(container, outcome.warnings.get(container.id, []))
