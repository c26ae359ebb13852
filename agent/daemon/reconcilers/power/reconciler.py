"""Gives the exclusive CPUs of a container the settings of its CPU class."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.pass_reconciler import PassReconciler
from agent.daemon.reconcilers.passes import Pass
from agent.demand.demand import Demand

if TYPE_CHECKING:
    from agent.daemon.reconcilers.power.cpu_files import Outcome


class PowerReconciler(PassReconciler):
    name = "power"
    subject = "a CPU's latency or frequency"
    awaited = "its CPU class to be set"

    def concerns(self, demand: Demand) -> bool:
        return demand.quiet.cpu_class is not None

    def plan(self, demands: Mapping[TrackedContainer, Demand]) -> "Pass[Outcome]":
        from agent.daemon.reconcilers.power.cpu_files import run_pass

        wanted = {
            each.id: (each.held_cpus, demand.quiet.cpu_class)
            for each, demand in demands.items()
            if demand.quiet.cpu_class
        }
        return Pass(partial(run_pass, self._services.host, wanted, self.config.machine.cpus), self._done)

    def _done(self, outcome: "Outcome") -> None:
        self.faults = outcome.faults
        for container in self.demands:
            self.set_warnings(container, outcome.warnings.get(container.id, []))
