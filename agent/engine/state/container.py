"""A container as the engine holds it: its rules under this configuration, and its place."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import ClassVar, Protocol, TypeAlias

from agent.config.model import Settings, Taint
from agent.demand.demand import Demand
from agent.engine.profiles import Profiles
from agent.engine.state.cpu_accounts import SharerKind
from agent.engine.state.placement import MemoryCharge, Placement
from agent.engine.zones.layout import Layout
from agent.rules.conditions import KeyTest
from agent.rules.glob import glob_matches
from agent.rules.model import Condition, PeerRule, Reach, Toleration
from agent.sharing import shared
from agent.workload.model import Container
from topology.cpuset import CpuSet

Fact: TypeAlias = tuple[str, str]
GroupKey: TypeAlias = tuple[Fact | None, tuple[Condition, ...]]

_COLOCATE_POD = PeerRule(Reach.POD, (), True, 10, "colocatePods", "its pod")
_COLOCATE_NAMESPACE = PeerRule(Reach.NAMESPACE, (), True, 10, "colocateNamespaces", "its namespace")
OWN_FACTS: dict[str, Callable[[Container], str]] = {
    "name": attrgetter("name"),
    "namespace": attrgetter("pod.namespace"),
    "id": attrgetter("id"),
    "qosclass": attrgetter("pod.qos.value"),
    "pod/name": attrgetter("pod.name"),
    "pod/namespace": attrgetter("pod.namespace"),
    "pod/uid": attrgetter("pod.uid"),
    "pod/id": attrgetter("pod.id"),
    "pod/qosclass": attrgetter("pod.qos.value"),
}


@dataclass(slots=True)
class History:
    """What outlives a resize or a new configuration."""

    arrived_at: float = 0.0
    started_at: float | None = None
    moved_at: float | None = None
    demoted: bool = False
    announced_unmet: str = ""
    """The unmet rules that were last announced."""
    announced_cpus: int = 0
    """How many CPUs it had when it was last told that they are fewer than its limit; 0 once they are not."""
    tainted_at: dict[str, float] = field(default_factory=dict)
    """Since when it has run under each NoExecute taint that it tolerates for a time."""
    parted_from: tuple[str, ...] = ()
    """The ids of those that the strategy `contention` moved it away from."""
    pages: tuple[MemoryCharge, ...] | None = None
    """Where the kernel last saw its memory. Empty if it has too little to matter, None if not known."""
    grown_from: tuple[CpuSet, ...] = ()
    """The ever larger parts of its exclusive CPUs that were once all it had."""
    shared_request: int | None = None
    """Its CPU request, if it was last placed as a shared container."""
    vacant: bool = False
    """It has no process, so shared containers may use its CPUs. Only `State.set_vacant` changes this."""
    stopped_at: float | None = None
    """It has stopped, and keeps its place for a restart."""
    expected: bool = False
    """It has not been created. Its place is held, since its pod is bound to the node."""

    @staticmethod
    def of_hold(since: float) -> "History":
        return History(since, vacant=True, expected=True)

    @property
    def is_absent(self) -> bool:
        """The runtime has no such container."""
        return self.expected or self.stopped_at is not None


class HardRule(Protocol):
    """As much of a `Constraint` as the state needs to know."""

    own: ClassVar[bool]

    def applies(self, layout: Layout, container: "ContainerState") -> bool: ...


class ContainerState:
    __slots__ = (
        "changed_at",
        "committed",
        "constraints",
        "demand",
        "has_hard_rules",
        "history",
        "looked_at",
        "matched_by",
        "movable",
        "own_rules",
        "peers",
        "placeholder",
        "placement",
        "priority",
        "profile",
        "replica_of",
        "rules",
        "sharer_kind",
        "spec",
        "tags",
        "takes_all_it_gets",
        "weights_dropped",
        "width",
    )

    def __init__(
        self,
        spec: Container,
        demand: Demand,
        settings: Settings,
        profiles: Profiles,
        history: History,
        committed: Placement | None,
    ) -> None:
        self.spec = spec
        self.history = history
        self.demand = demand
        # Searches read these most often.
        self.rules, self.width, self.priority = demand.rules, demand.width, demand.priority
        self.movable = demand.movable
        hides_threads = self.rules.preferences.hide_hyperthreads
        self.takes_all_it_gets = not (demand.preserved or hides_threads or self.preserves_memory)
        """Its cpuset is exactly its place."""
        self.profile = profiles.named(self.rules.profile)
        self.peers = () if demand.preserved else self.rules.peers or _implicit_rules(settings)
        self.tags = (
            _with_operators_tags(spec, self.rules.tags, settings) if settings.tags else self.rules.tags
        )
        self.replica_of = _replica_key(spec)
        self._begin(committed)

    def anew(self) -> "ContainerState":
        """Return it unplaced, for another state with the same settings, without compiling it again."""
        twin = ContainerState.__new__(ContainerState)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin._begin(None)
        return twin

    def _begin(self, committed: Placement | None) -> None:
        self.constraints: tuple[HardRule, ...] = ()
        self.has_hard_rules = False
        """Whether it asks for any of them itself."""
        self.changed_at = 0
        """The engine's version when its place last changed."""
        self.looked_at: dict[str, Hashable] | None = None
        """For each of the rebalancer's checks that found nothing to do, how things stood then."""
        self.weights_dropped = False
        """Its weighted rules match too much, and are left out."""
        self.placeholder = False
        """A pod mate that has not arrived, placed for a moment to leave room for it."""
        self.placement: Placement | None = None
        self.committed = committed
        """The placement in force; `placement` differs from it only during a trial."""
        self.own_rules: list[tuple[PeerRule, SelectorGroup]] = []
        self.matched_by: dict[SelectorGroup, None] = {}

    def choose_constraints(self, layout: Layout, known: tuple[HardRule, ...]) -> None:
        self.constraints = tuple(
            [x for x in known if not (x.own and self.demand.preserved) and x.applies(layout, self)]
        )
        self.has_hard_rules = any(x.own for x in self.constraints)
        fixed = self.has_hard_rules or self.demand.exclusive or self.rules.preferences.movable is False
        self.sharer_kind = shared(SharerKind(self.spec.pod.namespace, self.demand.binds_others, not fixed))

    def lookup(self, key: str) -> str | None:
        """Return the value of a key in a rule. No table is kept: an extender has 100,000 containers."""
        if read := OWN_FACTS.get(key):
            return read(self.spec)
        if key.startswith("pod/labels/"):
            return self.spec.pod.labels.get(key[11:])
        if key.startswith("labels/"):
            return self.spec.labels.get(key[7:])
        return self.tags.get(key[5:]) if key.startswith("tags/") else None

    def labelled_by(self) -> tuple[tuple[str, Mapping[str, str]], ...]:
        """Return its tables of labels and tags, each with the prefix of its keys."""
        return ("labels/", self.spec.labels), ("pod/labels/", self.spec.pod.labels), ("tags/", self.tags)

    def fact_keys(self) -> list[str]:
        return [*OWN_FACTS, *(prefix + key for prefix, table in self.labelled_by() for key in table)]

    @property
    def footprint(self) -> int:
        return self.placement.footprint if self.placement else 0

    @property
    def held(self) -> int:
        return self.placement.held if self.placement else 0

    @property
    def exclusive(self) -> int:
        return self.placement.exclusive if self.placement else 0

    @property
    def is_floating(self) -> bool:
        return self.placement is not None and self.placement.home is None

    @property
    def has_home(self) -> bool:
        return self.placement is not None and self.placement.home is not None

    @property
    def is_waiting(self) -> bool:
        return self.placement is not None and self.placement.waiting

    @property
    def preserves_memory(self) -> bool:
        return self.rules.preferences.preserve_memory and not self.rules.local_memory

    def lent_in(self, layout: Layout, exclusive: CpuSet) -> CpuSet:
        """Return those of its exclusive CPUs that it lends. Hidden threads stay idle."""
        if not self.demand.lends:
            return 0
        visible = (
            layout.one_thread_per_core(exclusive) if self.rules.preferences.hide_hyperthreads else exclusive
        )
        return visible & layout.ordinary

    def held_around(self, layout: Layout, cpus: int) -> int:
        """Return these CPUs, and those that it must hold idle if they are its exclusive ones."""
        shape = self.demand.shape
        cpus = layout.with_siblings(cpus) if shape.whole_cores else cpus
        return cpus | layout.domains_for(shape.own).cover(cpus) if shape.own else cpus

    def blocked_by_reserved(self, layout: Layout) -> int:
        """Return the CPUs that it can never have, because it would have to hold a reserved CPU with them."""
        return self.held_around(layout, layout.reserved)

    @property
    def seniority(self) -> tuple[int, float]:
        """Sorts those who are served first to the front."""
        return -(self.priority or 0), self.history.arrived_at

    @property
    def ties_changed_at(self) -> int:
        """The engine's version when it, or a container that a rule ties it to, last changed."""
        groups = (*(group for _, group in self.own_rules), *self.matched_by)
        return max([self.changed_at, *(group.changed_at for group in groups)])

    def has_same_rules(self, other: "ContainerState") -> bool:
        """Whether rules ask the same of both, and of others towards both, as among replicas."""
        return (
            self.sharer_kind == other.sharer_kind
            and self.matched_by.keys() == other.matched_by.keys()
            and [group for _, group in self.own_rules] == [group for _, group in other.own_rules]
            and (self.rules, self.spec.devices) == (other.rules, other.spec.devices)
        )

    def is_like(self, other: "ContainerState") -> bool:
        """Whether each could stand in for the other."""
        is_same_size = self.spec.resources == other.spec.resources and self.demand.cpus == other.demand.cpus
        return is_same_size and self.has_same_rules(other)

    def may_constrain(self, other: "ContainerState") -> bool:
        """Whether this container's rules may refuse, narrow or move the other."""
        return self.demand.binds_others or self.spec.pod.namespace == other.spec.pod.namespace

    def outranks(self, other: "ContainerState") -> bool:
        if self.priority is None or other.priority is None or other.demand.immune:
            return False
        return self.spec.pod.info.preempts and self.priority > other.priority

    def toleration(self, taint: Taint) -> Toleration | None:
        for one in self.rules.tolerations:
            if one.tolerates(taint.key, taint.value, taint.effect):
                return one
        return None


class SelectorGroup:
    """The containers that one selector matches, and the containers whose rules use it."""

    __slots__ = ("anchors", "attracts", "changed_at", "key", "levels", "lookups", "members", "owners", "uses")

    def __init__(self, key: GroupKey) -> None:
        self.key = key
        self.members: dict[ContainerState, None] = {}
        self.owners: dict[ContainerState, list[PeerRule]] = {}
        self.attracts = False
        """Whether an affinity has used it."""
        self.levels: set[str] = set()
        """Every topology key that a rule has used with it."""
        self.changed_at = 0
        """The engine's version when a member or an owner last came, went or moved."""
        self.uses = 0
        """How many rules use it."""
        self.lookups = sum(len(x.key.parts) if isinstance(x, KeyTest) else 1 for x in key[1])
        """What it costs to test one container."""
        self.anchors = _anchors(*key)
        """Every member has one of these facts. None if it could be any container."""

    def accepts(self, container: ContainerState) -> bool:
        scope, conditions = self.key
        if scope and container.lookup(scope[0]) != scope[1]:
            return False
        return all(condition.matches(container) for condition in conditions)


def _anchors(scope: Fact | None, conditions: tuple[Condition, ...]) -> tuple[Fact, ...] | None:
    if scope and scope[0] == "pod/uid":
        return (scope,)
    anchors = [anchor for condition in conditions if (anchor := condition.anchor)]
    if not anchors:
        return (scope,) if scope else None
    # A label or a name picks out fewer containers than a namespace does.
    key, values = min(anchors, key=lambda anchor: (anchor[0].endswith("namespace"), anchor[0] == "name"))
    return tuple((key, value) for value in sorted(values))


def _implicit_rules(settings: Settings) -> tuple[PeerRule, ...]:
    return (_COLOCATE_POD,) * settings.colocate_pods + (_COLOCATE_NAMESPACE,) * settings.colocate_namespaces


def _with_operators_tags(spec: Container, own: Mapping[str, str], settings: Settings) -> Mapping[str, str]:
    """They come last, so that a pod cannot overrule them."""
    tags = own
    for entry in settings.tags:
        names = (
            (entry.namespace, spec.pod.namespace),
            (entry.pod, spec.pod.name),
            (entry.container, spec.name),
        )
        if all(glob_matches(*pair) for pair in names):
            tags = {**tags, **entry.tags}
    return tags


def _replica_key(spec: Container) -> tuple[str, str, str] | None:
    pod = spec.pod
    owner = pod.info.owner
    if owner is None:
        # Without an API server, the labels that controllers put on their pods tell replicas apart.
        owner = pod.labels.get("pod-template-hash") or pod.labels.get("controller-revision-hash")
    return shared((pod.namespace, owner, spec.name)) if owner else None
