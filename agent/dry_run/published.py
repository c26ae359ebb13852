"""Between an engine and its NodePlacement, with no API server."""

from collections.abc import Mapping

import msgspec
from msgspec import structs

from agent.engine.engine import Engine
from agent.engine.forecast.snapshot import PodSnapshot
from agent.engine.node_copy import NodeCopy
from agent.engine.report import ContainerReport, Explanation, RefusalReport, Report
from agent.kube.node_placement import (
    FORMAT,
    Agent,
    Contents,
    NodePlacement,
    Unreadable,
    placement_body,
    within_size,
)
from agent.kube.objects import Name
from agent.scheduler.kinds import empty_node_copy


def placement_of(name: str, engine: Engine) -> NodePlacement:
    body = placement_body(
        Agent(),
        engine.machine,
        engine.settings,
        engine.report(),
        pods=engine.snapshot(),
        problems=(),
        budgets=engine.budgets,
    )
    return msgspec.convert({"metadata": {"name": name}, **body}, NodePlacement)


class _UnpackedPlacement(NodePlacement, frozen=True, kw_only=True):
    unpacked: Contents

    def contents(self) -> Contents:
        return self.unpacked


def placement_with(
    empty: Contents, name: str, pods: Mapping[str, PodSnapshot], budgets: Mapping[str, int]
) -> NodePlacement:
    """Return only what the extender reads, for a node whose object had the contents `empty`.

    It stays in this process, so it is not packed. It has no summary and no warnings, which need a report.
    """
    encoded = [msgspec.Raw(msgspec.json.encode(pod)) for pod in within_size(pods)[0].values()]
    contents = Contents(empty.machine, empty.settings, encoded, dict(budgets))
    return _UnpackedPlacement(Name(name), FORMAT, pods=tuple(pods), unpacked=contents)


class PublishedNode:
    """A node, loaded from its NodePlacement. Warnings and refusals are those that its agent published."""

    def __init__(self, placement: NodePlacement) -> None:
        """Raises Unreadable."""
        self.placement = placement
        self._contents = contents = placement.contents()
        self.node_copy: NodeCopy = empty_node_copy(contents)[1]
        try:
            pods = [msgspec.json.decode(x, type=PodSnapshot) for x in contents.pods]
            self.node_copy.load((), dict(zip(placement.pods, pods, strict=True)), contents.budgets)
        except (ValueError, msgspec.DecodeError) as error:
            raise Unreadable(f"is damaged: {error}") from None

    @property
    def machine_description(self) -> dict[str, object]:
        return msgspec.json.decode(self._contents.machine, type=dict[str, object])

    def report(self) -> Report:
        report, refused = self.node_copy.report(), refusals_in(self.placement)
        unlisted = self.placement.summary.refusals - len(refused)
        note = [f"{unlisted} more refusals are not in the NodePlacement"] if unlisted > 0 else []
        return structs.replace(
            report,
            containers=tuple(map(self._as_told, report.containers)),
            refused=refused,
            warnings=(*self._contents.warnings, *note),
        )

    def explain(self, namespace: str, pod: str, name: str) -> Explanation | None:
        found = self.node_copy.explain(namespace, pod, name)
        return found and structs.replace(found, container=found.container and self._as_told(found.container))

    def _as_told(self, container: ContainerReport) -> ContainerReport:
        path = f"{container.namespace}/{container.pod}/{container.name}"
        return structs.replace(container, warnings=self._contents.container_warnings.get(path, ()))


def refusals_in(placement: NodePlacement) -> tuple[RefusalReport, ...]:
    refused = (x for x in placement.problems if x.kind == "refused")
    return tuple(RefusalReport(x.namespace, x.pod, x.container, x.reason) for x in refused)
