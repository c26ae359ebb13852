"""Everything that one container is due, as one value. Start reading here."""

from msgspec import structs

from agent.config.model import Settings
from agent.demand.cpus import MILLI, CpuDemand
from agent.demand.effective_rules import rules_and_cpus
from agent.demand.lending import obstacle_to_lending
from agent.demand.quiet import QuietGrant, grant_quiet
from agent.demand.shape import Shape, shape_of
from agent.demand.trust import is_trusted, may_use
from agent.demand.warnings import denied_requests
from agent.rules.model import ContainerRules
from agent.workload.model import Container, PodInfo, Qos


class Demand(CpuDemand, frozen=True, kw_only=True):
    rules: ContainerRules
    """Its pod's annotations, merged with the operator's policies."""
    shape: Shape
    width: int
    """How many CPUs its place must have."""
    priority: int | None
    """None until the API server has answered."""
    trusted: bool
    """Its namespace is in trustedNamespaces."""
    binds_others: bool
    """Its rules may refuse, narrow or move the containers of other namespaces."""
    movable: bool
    immune: bool
    """Not even a higher priority may move it."""
    parks_by_policy: bool
    """The CPUs that it holds idle are the operator's choice, so it keeps them when others run short."""
    quiet: QuietGrant
    """It applies while the container has its exclusive CPUs."""
    lends: bool
    """BestEffort containers may also run on its exclusive CPUs."""
    borrows: bool
    """It is BestEffort. The kubelet gives those the least weight, so they give way to a lender."""
    warnings: tuple[str, ...]
    """What it asks for and does not get."""

    @property
    def cpus(self) -> CpuDemand:
        return CpuDemand(*structs.astuple(self)[: len(CpuDemand.__struct_fields__)])


def demand_of(
    container: Container, settings: Settings, *, runs_shared: bool = False, under_crio: bool = False
) -> Demand:
    """With `runs_shared`, exclusive CPUs wait for its restart if its pod declines them or forbids a move.

    Under CRI-O, the runtime's own annotations are left to it.
    """
    namespace = container.pod.namespace
    trusted = is_trusted(namespace, settings)
    rules, cpus = rules_and_cpus(container, settings, trusted, runs_shared=runs_shared)
    quiet = grant_quiet(rules, namespace, settings, exclusive=bool(cpus.exclusive), under_crio=under_crio)
    movable, shape = rules.preferences.movable, shape_of(rules)
    obstacle = obstacle_to_lending(rules, quiet.level)
    return Demand(
        *structs.astuple(cpus),
        rules=rules,
        shape=shape,
        width=_width(container, cpus),
        priority=_priority(container.pod.info, rules, trusted),
        trusted=trusted,
        binds_others=trusted or rules.only_policies,
        movable=not cpus.preserved and (not cpus.exclusive if movable is None else movable),
        immune=movable is False and may_use("movable", rules, trusted),
        parks_by_policy="own" in rules.policy_of or "wholeCores" in rules.policy_of,
        quiet=quiet,
        lends=rules.preferences.lend and bool(cpus.exclusive) and not obstacle,
        borrows=container.pod.qos is Qos.BEST_EFFORT,
        warnings=(
            *rules.warnings,
            *container.warnings,
            *quiet.warnings,
            *filter(None, [obstacle]),
            *denied_requests(namespace, rules, cpus, trusted, settings),
        ),
    )


def _width(container: Container, cpus: CpuDemand) -> int:
    if cpus.exclusive:
        return cpus.exclusive + cpus.mixed
    return -(-max(cpus.shared, container.resources.cpu_limit) // MILLI)


def _priority(info: PodInfo, rules: ContainerRules, trusted: bool) -> int | None:
    if info.pending:
        return None
    if info.priority is not None:
        return info.priority
    return (rules.preferences.priority or 0) if may_use("priority", rules, trusted) else 0
