"""The messages of kube-scheduler's extender protocol. Its Go types have no tags, so keys are capitalized."""

from msgspec import Struct, field

from agent.kube.objects import AnyObject, LightPod, ObjectList


class NodesRequest(Struct, rename="pascal"):
    """With `nodeCacheCapable` it has the nodes' names, and otherwise the whole objects."""

    pod: LightPod
    node_names: list[str] | None = None
    nodes: ObjectList | None = None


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


class PreemptReply(Struct, rename="pascal"):
    node_name_to_meta_victims: dict[str, MetaVictims]
