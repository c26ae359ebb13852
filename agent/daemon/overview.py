"""The engine's report, corrected by what only the daemon knows."""

from collections.abc import Iterable

from msgspec.structs import replace

from agent.daemon.controller import Steward
from agent.daemon.mode import Stage
from agent.engine.report import ContainerReport, Report
from topology.cpuset import format_list


def node_report(steward: Steward, warnings: Iterable[str]) -> Report:
    report = steward.engine.report()
    if steward.mode.stage is not Stage.PLACING:
        # The engine goes on deciding, ready for an undo, but none of that is in force.
        everything = format_list(steward.engine.machine.cpus)
        report = replace(report, refused=(), shared=everything, moves=(), weight_met=0, weight_total=0)
    return replace(
        report,
        containers=tuple(corrected(steward, container) for container in report.containers),
        warnings=(*report.warnings, *filter(None, (*warnings, steward.keeper.trouble))),
    )


def corrected(steward: Steward, container: ContainerReport) -> ContainerReport:
    resident = steward.population.residents.get(container.id)
    if resident is None:
        return container
    if warnings := steward.applier.warnings(resident):
        container = replace(container, warnings=(*container.warnings, *warnings))
    if steward.mode.stage is not Stage.PLACING:
        cpus = format_list(resident.cpus.held & (steward.everything.cpus or 0))
        mems = format_list(resident.mems.held & (steward.everything.mems or 0))
        container = replace(container, cpus=cpus, mems=mems, exclusive="", parked="", rules=())
        return replace(container, mode="shared", home="machine", reason="released")
    if resident.own:
        reason = "the agent itself, which keeps to the reserved CPUs"
        return replace(container, cpus=format_list(steward.engine.reserved), mode="reserved", reason=reason)
    return container
