"""Hard rules that no machine can meet, found without a machine."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from agent.config.model import Settings
from agent.config.policies import label_values
from agent.demand.cpus import Isolation
from agent.demand.demand import Demand, demand_of
from agent.demand.limits import MOST_CONTAINERS, container_count, own_hard_rule, refusal_for, warning_for
from agent.manifests.templates import Template
from agent.rules.annotation_keys import RULE_NAMES, parse_key
from agent.rules.compile import CompiledPod
from agent.rules.contradictions import (
    SAME_ON_EVERY_CPU,
    among_cpu_rules,
    among_peer_rules,
    excludes,
    hard_cpu_rules,
    hard_peer_rules,
    near_and_apart,
    why_not_owned,
    with_isolation,
)
from agent.rules.model import ContainerRules, CpuRule, Mention, PeerRule, Reach
from agent.rules.policy import policy_source
from agent.rules.reading import Finding
from agent.rules.satisfiable import Values, pinned_values
from agent.text import quoted
from agent.workload.build import build_container, build_pod
from agent.workload.model import Container, PodInfo, Qos, Resources
from topology.machine import Level

_MOST_THREADS = 8
"""In one core, on POWER."""


class Member(NamedTuple):
    """A container of a template, under one configuration."""

    name: str
    rules: ContainerRules
    demand: Demand | None
    """None if its resources come from elsewhere."""
    facts: Mapping[str, str]

    def lookup(self, key: str) -> str | None:
        return self.facts.get(key)

    @property
    def cpu_rules(self) -> list[CpuRule]:
        return hard_cpu_rules(self.rules)

    def peer_rules(self, *, attracting: bool) -> list[PeerRule]:
        return hard_peer_rules(self.rules, attracting=attracting)


def _container_in(template: Template, rules: CompiledPod, name: str, qos: Qos) -> Container:
    workload, shape = template.workload, template.shape
    first = workload.replicas[0] if workload.replicas else None
    labels = template.labels | (first.labels if first else {})
    info = PodInfo(containers=shape.containers, init_containers=shape.init)
    pod_name = first.name if first else workload.name
    pod = build_pod(workload.source.namespace, pod_name, "", qos=qos, rules=rules, labels=labels, info=info)
    # A container with no resources would look ephemeral, so one of unknown size gets a tiny request.
    size = shape.containers.get(name) or shape.init.get(name) or Resources(cpu_request=1)
    return build_container(pod, name, size)


def demand_in(template: Template, rules: CompiledPod, name: str, settings: Settings, qos: Qos) -> Demand:
    return demand_of(_container_in(template, rules, name, qos), settings)


def members_of(template: Template, rules: CompiledPod, settings: Settings) -> list[Member]:
    """Return the containers whose hard rules count. Those of one that keeps its own CPUs do not."""
    workload, shape = template.workload, template.shape
    labels = template.labels | (workload.replicas[0].labels if workload.replicas else {})
    facts = {f"pod/labels/{key}": value for key, value in labels.items()}
    facts["namespace"] = workload.source.namespace
    sized = {
        name
        for name, each in (shape.init | shape.containers).items()
        if each.cpu_request or not workload.partial
    }
    names = list(template.container_names)
    if workload.partial:
        names += rules.names
    members = []
    for name in dict.fromkeys(names or ["*"]):
        due = demand_of(_container_in(template, rules, name, shape.qos), settings)
        own, demand = due.rules, due if name in sized else None
        if not (demand.preserved if demand else own.preferences.preserve_cpus):
            members.append(Member(name, own, demand, facts | {"name": name}))
    return members


def refusals(template: Template, rules: CompiledPod, settings: Settings) -> Iterator[Finding]:
    """Yield what refuses a container under these settings."""
    members, values = members_of(template, rules, settings), label_values(settings.zones)
    for member in members:
        yield from _needs_exclusive_cpus(template, rules, member)
        yield from _shapes(rules, member)
        yield from _cpu_rules(rules, member, values)
        yield from (_refusal(*each) for each in among_peer_rules(member.rules, member))
    mates = [each for each in members if each.name in template.shape.containers]
    for owner in mates:
        yield from _rules_between_mates(owner, mates, values)


def past_container_limit(template: Template, rules: CompiledPod, settings: Settings) -> Iterator[Finding]:
    """Yield what the pod loses by having too many containers. It is said once, not for each of them."""
    count = container_count(template.info)
    if count <= MOST_CONTAINERS:
        return
    refusal, warning = refusal_for(count), warning_for(count)
    demands = [demand_in(template, rules, x, settings, template.shape.qos) for x in template.container_names]
    # A rule that needs trust is hard too, so trust would only change the cause of the refusal.
    if refused := next((x for x in demands if x.rules.refusal == refusal or x.rules.needs_trust), None):
        name = own_hard_rule(refused.rules, refused) or "placement"
        yield _refusal(Mention(_annotation_named(rules, [name]), 0), refusal)
    elif any(warning in x.rules.warnings for x in demands):
        yield Finding(_annotation_named(rules, RULE_NAMES), 0, warning)


def _annotation_named(rules: CompiledPod, names: Collection[str]) -> str:
    """A pod with no such annotation has its rules from a policy."""
    return next((x for x in rules.annotations if (key := parse_key(x)) and key.name in names), "a policy")


def _place_of_field(rules: CompiledPod, member: Member, field: str) -> Mention:
    policy = member.rules.policy_of.get(field)
    return Mention(policy_source(policy), 0) if policy else rules.place_of(field, member.name)


def _refusal(where: Mention, cause: str, member: Member | None = None) -> Finding:
    """Pass `member` only if the cause concerns that container alone."""
    whom = f"the container {quoted(member.name)}" if member else "the container"
    return Finding(
        *where, f"{whom} is refused on every machine: {cause}", member.name if member else None, True
    )


def _needs_exclusive_cpus(template: Template, rules: CompiledPod, member: Member) -> Iterator[Finding]:
    if not (field := member.rules.exclusive_only) or member.demand is None or member.demand.exclusive:
        return
    demand, qos = member.demand, template.shape.qos
    if demand.reserved:
        cause = "it runs on the reserved CPUs"
    elif not demand.shared or demand.shared % 1000:
        cause = "it does not request whole CPUs"
    elif qos is not Qos.GUARANTEED:
        cause = f"the pod is {qos}, not Guaranteed"
    else:
        cause = "it prefers shared CPUs"
    where = _place_of_field(rules, member, field)
    yield _refusal(where, f"{field} needs exclusive CPUs, and {cause}", member)


def _shapes(rules: CompiledPod, member: Member) -> Iterator[Finding]:
    own, count = member.rules, member.demand.exclusive if member.demand else 0
    if own.needs_trust:
        yield _refusal(Mention("nearfar/placement", 0), own.needs_trust, member)
    if count and (cause := why_not_owned(own)):
        yield _refusal(_place_of_field(rules, member, "own"), cause, member)
    if own.threads_per_core and own.within == Level.CORE and count > 1:
        cause = f"its {count} CPUs cannot be on separate cores and also within one"
        yield _refusal(_place_of_field(rules, member, "threadsPerCore"), cause, member)


def _cpu_rules(rules: CompiledPod, member: Member, values: Values) -> Iterator[Finding]:
    hard, demand = member.cpu_rules, member.demand
    found = among_cpu_rules(hard, values)
    yield from (_refusal(*each) for each in found)
    if found or demand is None:
        return
    required = demand.isolation is Isolation.REQUIRE
    for where, cause in with_isolation(hard, values, requires_isolated=required, shares=_shares(demand)):
        yield _refusal(where, cause, member)
    if demand.total > _MOST_THREADS * 1000:
        cause = f"it requests {demand.total / 1000:g} CPUs, and no core has more than {_MOST_THREADS}"
        if member.rules.within == Level.CORE:
            yield _refusal(_place_of_field(rules, member, "within"), cause, member)
            return
        cores = pinned_values(hard, Level.CORE, values)
        if cores and demand.total > len(cores) * _MOST_THREADS * 1000:
            yield _refusal(hard[0].place, cause, member)


def _shares(demand: Demand | None) -> bool:
    return demand is None or demand.mixed or not demand.exclusive


def _rules_between_mates(owner: Member, mates: list[Member], values: Values) -> Iterator[Finding]:
    others = [each for each in mates if each is not owner]
    for apart in owner.peer_rules(attracting=False):
        key = apart.topology_key
        for mate in _matched(apart, others):
            own = pinned_values(owner.cpu_rules, key, values)
            if key in SAME_ON_EVERY_CPU:
                cause = f"all CPUs have the same {key}"
            elif (
                own
                and None not in own
                and len(own) == 1
                and own == pinned_values(mate.cpu_rules, key, values)
            ):
                cause = f"both must use {key}={next(iter(own))}"
            else:
                continue
            yield _refusal(apart.place, f"it must be apart from {quoted(mate.name)}, and {cause}", owner)
    for near in owner.peer_rules(attracting=True):
        partners = _matched(near, others)
        if len(partners) != 1 or not (why := _why_not_near(owner, near, partners[0], values)):
            continue
        # A container that starts before its partner is admitted without this check.
        if mates.index(partners[0]) < mates.index(owner):
            yield _refusal(near.place, why, owner)
        else:
            cause = f"a required rule of {quoted(owner.name)} can never be met: {why}"
            yield Finding(*near.place, cause, owner.name)


def _why_not_near(owner: Member, near: PeerRule, mate: Member, values: Values) -> str | None:
    key, name = near.topology_key, quoted(mate.name)
    for one, other in ((owner, mate), (mate, owner)):
        for apart in one.peer_rules(attracting=False):
            if _matched(apart, [other]) and excludes(near, apart):
                return near_and_apart(near, apart, name)
    own, others = (pinned_values(each.cpu_rules, key, values) for each in (owner, mate))
    if own and others and not own & others:
        return f"it must be in the same {key} as {name}, and their rules allow them none in common"
    if key == Level.CORE and (
        owner.rules.whole_cores or (mate.rules.whole_cores and not _shares(mate.demand))
    ):
        return f"it must share a core with {name}, which wholeCores forbids"
    return None


def _matched(rule: PeerRule, mates: list[Member]) -> list[Member]:
    """Only a rule that stays inside its pod has targets that are certain."""
    if rule.reach is not Reach.POD or rule.skips_own_pod:
        return []
    return [mate for mate in mates if all(test.matches(mate) for test in rule.conditions)]
