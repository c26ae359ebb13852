"""One container's hard rules that cannot hold on any machine, in a pod's annotations or in a policy."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent.rules.conditions import NOBODY
from agent.rules.labels import PLATFORM_KEYS
from agent.rules.model import (
    ZONE_NAME,
    ContainerRules,
    CpuOperator,
    CpuRule,
    Mention,
    PeerRule,
    Reach,
    Strength,
    Subject,
)
from agent.rules.satisfiable import NUMBERED_KEYS, Values, can_hold
from agent.text import did_you_mean, listed
from topology.machine import Level

SAME_ON_EVERY_CPU = (Level.MACHINE.value, *PLATFORM_KEYS)
_OTHER_NAMES = {Level.NUMA.value: "kubernetes.io/hostname", Level.SOCKET.value: "topology.kubernetes.io/zone"}
_NEED_A_LABEL = (CpuOperator.IN, CpuOperator.EXISTS, CpuOperator.GT, CpuOperator.LT)


class Contradiction(NamedTuple):
    where: Mention
    cause: str


def hard_cpu_rules(rules: ContainerRules) -> list[CpuRule]:
    return [rule for rule in rules.cpus if rule.strength is not Strength.PREFERRED]


def hard_peer_rules(rules: ContainerRules, *, attracting: bool) -> list[PeerRule]:
    return [x for x in rules.peers if x.strength is not Strength.PREFERRED and x.attracts == attracting]


def needed_labels(rules: ContainerRules, values: Values) -> Iterator[str]:
    """Yield the CPU labels whose absence would refuse the container. `values` says which are absent."""
    yield from rules.levels.values()
    yield from (rule.topology_key for rule in rules.spread if rule.strength is not Strength.PREFERRED)
    yield from (rule.topology_key for rule in hard_peer_rules(rules, attracting=True))
    for rule in hard_cpu_rules(rules):
        if not can_hold([rule], values):
            yield from (each.key for term in rule.terms for each in term if each.operator in _NEED_A_LABEL)


def among_cpu_rules(hard: Sequence[CpuRule], values: Values) -> list[Contradiction]:
    """Return the rules that no CPU matches, or else the fewest that exclude each other."""
    if hopeless := [rule for rule in hard if not can_hold([rule], values)]:
        return [Contradiction(x.place, f"no CPU can match {x.target}{_advice(x, values)}") for x in hopeless]
    if can_hold(hard, values):
        return []
    needed = list(hard)
    for rule in hard:
        needed = rest if not can_hold(rest := [x for x in needed if x is not rule], values) else needed
    cause = f"no CPU can match {listed((x.target for x in needed), 'and also')}"
    return [Contradiction(needed[-1].place, cause)]


def with_isolation(
    hard: Sequence[CpuRule], values: Values, *, requires_isolated: bool, shares: bool
) -> Iterator[Contradiction]:
    """The rules must be able to hold by themselves."""
    for applies, isolated, cause in (
        (requires_isolated, "true", "it requires isolated CPUs, and its rules allow none"),
        (shares, "false", "it needs shared CPUs, and its rules allow only isolated ones"),
    ):
        if applies and not can_hold(hard, {**values, "isolated": (isolated,)}):
            rule = next(x for x in hard if any(each.key == "isolated" for term in x.terms for each in term))
            yield Contradiction(rule.place, cause)


def why_not_owned(rules: ContainerRules) -> str:
    if rules.own in SAME_ON_EVERY_CPU:
        return f"it cannot own a whole {rules.own}, because one CPU is always reserved"
    return ""


def among_peer_rules(rules: ContainerRules, owner: Subject) -> Iterator[Contradiction]:
    for near in hard_peer_rules(rules, attracting=True):
        if NOBODY in near.conditions:
            yield Contradiction(near.place, "it must be near a pod, and the term matches none")
        # The first pod of a group that is affine to itself starts without a partner.
        elif not all(test.matches(owner) for test in near.conditions if test.about_pod):
            for apart in hard_peer_rules(rules, attracting=False):
                covers = apart.reach in (near.reach, Reach.NODE) and {*apart.conditions} <= {*near.conditions}
                if covers and excludes(near, apart):
                    yield Contradiction(apart.place, near_and_apart(near, apart, near.target))


def excludes(near: PeerRule, apart: PeerRule) -> bool:
    """Whether CPUs that share a zone of the one rule always share a zone of the other."""
    within_a_socket = near.topology_key in (Level.CORE, Level.DIE) and apart.topology_key in (
        Level.DIE,
        Level.SOCKET,
    )
    return within_a_socket or apart.topology_key in (near.topology_key, *SAME_ON_EVERY_CPU)


def near_and_apart(near: PeerRule, apart: PeerRule, whom: str) -> str:
    return f"it must be in the same {near.topology_key} as {whom}, and also in another {apart.topology_key}"


def _advice(rule: CpuRule, values: Values) -> str:
    for requirement in (each for term in rule.terms for each in term if each.key != ZONE_NAME):
        key = requirement.key
        if key in NUMBERED_KEYS and not all(value.isdecimal() for value in requirement.values):
            other = f", which {_OTHER_NAMES[key]} stands for," if key in _OTHER_NAMES else ""
            return f"; {key}{other} is a number. Choose nodes in the pod's spec instead"
        known = [value for value in values.get(key, ()) if value is not None]
        unknown = [value for value in requirement.values if value not in known]
        if known and unknown and requirement.operator == "In":
            return f"; {key} can be {listed(known)}{did_you_mean(unknown[0], known)}"
    return ""
