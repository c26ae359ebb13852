"""`kubectl nearfar explain`."""

from collections.abc import Iterator
from contextlib import suppress

import click
from msgspec import Struct, structs
from rich.text import Text

from agent.cli import options
from agent.cli.errors import UnusableInput
from agent.cli.kubectl.client import Kubectl, connection_options, decoded
from agent.cli.kubectl.reading import ClusterReading, read_scheduler
from agent.cli.output import print_json
from agent.cli.views.explanation import explanation_lines
from agent.cli.views.fit import fit_lines
from agent.cli.views.nodes import away_lines
from agent.cli.views.page import HEADING, Page, Screen, ruled
from agent.documents.node import DocumentError
from agent.dry_run.fit import Applicant, WorkloadFit, fit
from agent.dry_run.pods import NewPod, new_pod
from agent.dry_run.published import PublishedNode
from agent.engine.outcomes import Refused
from agent.engine.report import Explanation
from agent.kube.objects import ENDED_PHASES, LightPod, PodStatus
from agent.scheduler.pods import ClusterPod
from agent.text import quoted, suggestion
from agent.workload.model import Container
from topology.machine import Machine


class PodExplanation(Struct, frozen=True):
    namespace: str
    pod: str
    node: str
    """Empty while it has none."""
    away: str = ""
    notes: tuple[str, ...] = ()
    explanations: tuple[Explanation, ...] = ()
    fit: WorkloadFit | None = None
    """Only for a pod that has no node."""


@click.command("explain")
@click.argument("name", metavar="POD")
@click.option("--container", "-c", help="Only this container.")
@options.as_json
@options.everything
@connection_options
def command(name: str, container: str | None, as_json: bool, everything: bool) -> None:
    """Say why a pod runs where it does, was refused, or is Pending.

    POD may also be NAMESPACE/POD or NAMESPACE/POD/CONTAINER, as `status` prints it.
    """
    kubectl = Kubectl()
    parts = name.removeprefix("pod/").removeprefix("pods/").split("/")
    if len(parts) > 3 or not all(parts):
        raise click.UsageError(f"{name!r} is not POD, NAMESPACE/POD or NAMESPACE/POD/CONTAINER.")
    namespace, pod, *named = parts if len(parts) > 1 else [kubectl.namespace(), *parts]
    result, machine = _explain(kubectl, namespace, pod, container or "".join(named))
    if as_json:
        print_json(result)
    else:
        screen = Screen()
        screen.show(_lines(result, screen.page(everything), machine))


def _explain(kubectl: Kubectl, namespace: str, name: str, only: str) -> tuple[PodExplanation, Machine | None]:
    """Return its node's machine too, if it runs on one."""
    if (item := kubectl.get("pods", name, f"--namespace={namespace}")) is None:
        raise UnusableInput(f"no pod {quoted(name)} in the namespace {quoted(namespace)}")
    given = decoded(item, LightPod, "pod")
    names = [x.get("name", "") for x in given.all_containers]
    if only and only not in names:
        raise UnusableInput(f"the pod {name} has no container {quoted(only)}{suggestion(only, names)}")
    try:
        pod = new_pod(item)
    except DocumentError as error:
        raise UnusableInput(f"cannot read the pod {name}: {error.cause}") from error
    if given.status.phase in ENDED_PHASES:
        return PodExplanation(
            namespace, name, pod.pod.node, notes=("It has ended, and holds no CPUs.",)
        ), None
    if not pod.pod.node:
        return _pending(kubectl, pod, given.status), None
    return _bound(kubectl, pod.pod, [only] if only else [x for x in names if x not in pod.pod.finished])


def _pending(kubectl: Kubectl, pod: NewPod, status: PodStatus) -> PodExplanation:
    notes = [
        f"The scheduler says: {x.message}"
        for x in status.conditions
        if x.type == "PodScheduled" and x.message
    ]
    if pod.pod.request.nominated:
        notes.append(f"It is nominated for {pod.pod.request.nominated}, and waits for pods to end there.")
    (found,) = fit(read_scheduler(kubectl, without=pod.pod.uid), [Applicant("Pod", pod.pod.name, pod, [pod])])
    return PodExplanation(pod.pod.namespace, pod.pod.name, "", notes=tuple(notes), fit=found)


def _bound(kubectl: Kubectl, pod: ClusterPod, names: list[str]) -> tuple[PodExplanation, Machine]:
    reading = ClusterReading.of_node(kubectl, pod.node)
    node = reading.published(pod.node)
    refusals = {
        x.container: x.reason for x in node.placement.problems if x.uid == pod.uid and x.kind == "refused"
    }
    present = node.node_copy.names_in(pod.uid)
    notes, explanations = [], []
    for name in names:
        if name in present and (found := node.explain(pod.namespace, pod.name, name)):
            explanations.append(found)
        elif name in refusals and (found := _tried_again(node, pod, name)):
            if found.container:
                notes.append(f"The container {name} would fit now, and the kubelet will try it again.")
                found = structs.replace(found, container=None, candidates=())
            explanations.append(structs.replace(found, reason=refusals[name]))
        else:
            state = "has ended" if name in pod.finished else "is not placed yet, or is between two restarts"
            notes.append(f"The container {name} {state}.")
    if not (present or refusals) and (refusal := node.node_copy.try_pod(_containers(node, pod)).refusal):
        notes.append(f"As things stand, the node would refuse {refusal}")
    away = reading.why_away(pod.node)
    result = PodExplanation(pod.namespace, pod.name, pod.node, away, tuple(notes), tuple(explanations))
    return result, node.node_copy.machine


def _tried_again(node: PublishedNode, pod: ClusterPod, name: str) -> Explanation | None:
    """The object has only a refusal's sentence. A new try gives the rules, and each zone's objection."""
    engine = node.node_copy.copy()
    for container in _containers(node, pod):
        if container.name == name:
            with suppress(Refused):
                engine.create(container, engine.state.now)
    return engine.explain(pod.namespace, pod.name, name)


def _containers(node: PublishedNode, pod: ClusterPod) -> list[Container]:
    return pod.containers_on(node.node_copy.machine, node.node_copy.settings)


def _lines(result: PodExplanation, page: Page, machine: Machine | None) -> Iterator[Text]:
    where = f" is on {result.node}" if result.node else " has no node"
    yield from page.wrap("", (f"{result.namespace}/{result.pod}", HEADING), where, hang="    ")
    yield from away_lines(result.away, page)
    for note in result.notes:
        yield from page.wrap("  ", note, hang="    ")
    parts = (
        [fit_lines(result.fit, page)]
        if result.fit
        else [explanation_lines(x, page, machine) for x in result.explanations]
    )
    yield from ruled([[], *parts], page)
