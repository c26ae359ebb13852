"""Keeps movable interrupts off the CPUs of containers at the quiet level `interrupts` or above."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import Services
from agent.daemon.reconcilers.pass_reconciler import PassReconciler
from agent.daemon.reconcilers.passes import Pass
from agent.demand.quiet import QuietGrant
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

    def concerns(self, grant: QuietGrant) -> bool:
        return grant.level.includes(QuietLevel.INTERRUPTS)

    def left(self, container: TrackedContainer) -> None:
        container.interrupts = None
        if not self.grants:
            self._last = None

    def plan(self, grants: Mapping[TrackedContainer, QuietGrant]) -> "Pass[Outcome]":
        from agent.daemon.reconcilers.interrupts.affinities import Holder, Wanted, run_pass

        config = self.config
        holders = {
            each.id: Holder(each.desired.exclusive, each.held_cpus, grant.irq_affinity, grant.housekeeping)
            for each, grant in grants.items()
        }
        wanted = Wanted(holders, config.machine, config.settings.quiet.claimable_interrupts)
        return Pass(partial(run_pass, self._services.host, wanted, self._last), self._done)

    def _done(self, outcome: "Outcome") -> None:
        self._last = outcome if self.grants else None
        self.faults = outcome.faults
        for container in self.grants:
            container.interrupts = outcome.remaining.get(container.id)
            self.set_warnings(container, outcome.warnings.get(container.id, []))
