"""The engine's report, corrected by what only the daemon knows."""

from collections.abc import Iterable

from msgspec.structs import replace

from agent.daemon.controller import Controller
from agent.daemon.mode import Stage
from agent.engine.report import ContainerReport, Report
from topology.cpuset import format_list


def node_report(controller: Controller, warnings: Iterable[str]) -> Report:
    report = controller.engine.report()
    if controller.mode.stage is not Stage.PLACING:
        # The engine goes on deciding, ready for an undo, but none of that is in force.
        everything = format_list(controller.engine.machine.cpus)
        report = replace(report, refused=(), shared=everything, moves=(), weight_met=0, weight_total=0)
    return replace(
        report,
        containers=tuple(corrected(controller, container) for container in report.containers),
        warnings=(*report.warnings, *filter(None, (*warnings, controller.record_writer.trouble))),
    )


def corrected(controller: Controller, spec: ContainerReport) -> ContainerReport:
    container = controller.registry.containers.get(spec.id)
    if container is None:
        return spec
    if warnings := controller.reconcilers.warnings(container):
        spec = replace(spec, warnings=(*spec.warnings, *warnings))
    if controller.mode.stage is not Stage.PLACING:
        cpus = format_list(container.cpus.held & (controller.everything.cpus or 0))
        mems = format_list(container.mems.held & (controller.everything.mems or 0))
        spec = replace(spec, cpus=cpus, mems=mems, exclusive="", parked="", rules=())
        return replace(spec, mode="shared", home="machine", reason="released")
    if container.own:
        reason = "the agent itself, which keeps to the reserved CPUs"
        return replace(spec, cpus=format_list(controller.engine.reserved), mode="reserved", reason=reason)
    return spec
