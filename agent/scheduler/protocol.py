"""The messages of kube-scheduler's extender protocol. Its Go types have no tags, so keys are capitalized."""

from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Struct, field

from agent.kube.objects import AnyObject, LightPod, ObjectList


class NodesRequest(Struct, rename="pascal"):
    """With `nodeCacheCapable` it has the nodes' names, and otherwise the whole objects."""

    pod: LightPod
    node_names: list[str] | None = None
    nodes: ObjectList | None = None

    def names(self) -> list[str]:
        if self.node_names is not None or self.nodes is None:
            return self.node_names or []
        return [msgspec.json.decode(x, type=AnyObject).metadata.name for x in self.nodes.items or ()]

    def passing(self, passed: list[str]) -> "FilterReply":
        if self.node_names is None and self.nodes:
            by_name = dict(zip(self.names(), self.nodes.items or (), strict=True))
            return FilterReply(nodes=ObjectList([by_name[name] for name in passed]))
        return FilterReply(passed)


class FilterReply(Struct, rename="pascal"):
    node_names: list[str] | None = None
    nodes: ObjectList | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class HostPriority(Struct, rename="pascal"):
    host: str
    score: int


class MetaPod(Struct):
    uid: str = field(name="UID")


class MetaVictims(Struct):
    pods: list[MetaPod] | None = field(default=None, name="Pods")
    budget_violations: int = field(default=0, name="NumPDBViolations")


class Victims(Struct):
    pods: list[AnyObject] | None = field(default=None, name="Pods")
    budget_violations: int = field(default=0, name="NumPDBViolations")


class PreemptRequest(Struct, rename="pascal"):
    pod: LightPod
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None
    node_name_to_victims: dict[str, Victims] | None = None

    def victims(self) -> dict[str, MetaVictims]:
        whole = {
            name: MetaVictims(
                [MetaPod(x.metadata.uid) for x in victims.pods or ()], victims.budget_violations
            )
            for name, victims in (self.node_name_to_victims or {}).items()
        }
        return self.node_name_to_meta_victims or whole

    def evicting(self, kept: Mapping[str, Sequence[str]]) -> "PreemptReply":
        given = self.victims()
        return PreemptReply(
            {x: MetaVictims(list(map(MetaPod, uids)), given[x].budget_violations) for x, uids in kept.items()}
        )

    def as_if_not_asked(self) -> "PreemptReply":
        return PreemptReply({name: x for name, x in self.victims().items() if x.pods})


class PreemptReply(Struct, rename="pascal"):
    node_name_to_meta_victims: dict[str, MetaVictims]
