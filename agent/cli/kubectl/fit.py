"""`kubectl nearfar fit`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import click

from agent.cli import options
from agent.cli.errors import FOUND, UnusableInput, unusable_on, warn
from agent.cli.kubectl.client import Forbidden, Kubectl, connection_options, decoded
from agent.cli.kubectl.reading import read_scheduler
from agent.cli.output import print_json
from agent.cli.views.fit import fit_lines
from agent.cli.views.page import Screen, ruled
from agent.config.model import Settings
from agent.documents.node import from_plain
from agent.dry_run.fit import Applicant, fit
from agent.dry_run.pods import is_daemon_set, pod_of, pods_of
from agent.manifests.objects import KubeObject, ManifestError
from agent.manifests.read import build_pods
from agent.manifests.templates import survey_manifests
from agent.manifests.to_run import WorkloadsToRun, workloads_to_run
from agent.scheduler.node_fit.nodes import NodeFacts


@click.command("fit")
@click.option(
    "--filename",
    "-f",
    "files",
    multiple=True,
    required=True,
    metavar="FILE",
    help="A manifest, a folder, or - for standard input. May be repeated.",
)
@options.node_selector
@options.as_json
@options.everything
@connection_options
@click.pass_context
def command(
    ctx: click.Context, files: tuple[str, ...], selector: str | None, as_json: bool, everything: bool
) -> None:
    """Say which nodes would take a manifest's pods, and why not the others.

    Nothing is created. Exit status 1 means that no node would take one of the workloads.
    """
    kubectl = Kubectl()
    with unusable_on(ManifestError):
        workloads = workloads_to_run(survey_manifests(files, kubectl.namespace(), _priority_classes(kubectl)))
        manifests = build_pods(workloads, None, Settings())
        if not manifests.pods:
            raise UnusableInput("\n".join(manifests.warnings))
        for warning in manifests.warnings:
            warn(warning)
        scheduler = read_scheduler(kubectl, selector)
        results = fit(scheduler, list(_applicants(workloads, list(scheduler.nodes.values()))))
    if as_json:
        print_json({"workloads": results})
    else:
        screen = Screen()
        page = screen.page(everything)
        screen.show(ruled((fit_lines(result, page) for result in results), page))
    if not all(result.fitting for result in results):
        ctx.exit(FOUND)


def _priority_classes(kubectl: Kubectl) -> list[KubeObject]:
    try:
        items = kubectl.items("priorityclasses.scheduling.k8s.io")
    except Forbidden as error:
        warn(f"only the manifests' PriorityClasses are known: {error.message}")
        return []
    nodes = [from_plain(decoded(item, dict[str, Any], "PriorityClass")) for item in items]
    return [
        KubeObject(
            "the cluster", x, "scheduling.k8s.io/v1", "PriorityClass", "", x.at("metadata", "name").text()
        )
        for x in nodes
    ]


def _applicants(workloads: WorkloadsToRun, nodes: list[NodeFacts]) -> Iterator[Applicant]:
    for template, replicas in workloads.replicas:
        if replicas:
            # The API server gives a pod without a class the priority 0.
            info = replace(template.info, priority=template.info.priority or 0)
            template = template._replace(info=info)
            pods = [pod for _, pod in pods_of(template, replicas, nodes)]
            sample = pod_of(template, replicas[0]) if is_daemon_set(template) else pods[0]
            yield Applicant(template.workload.source.kind, template.workload.name, sample, pods)
