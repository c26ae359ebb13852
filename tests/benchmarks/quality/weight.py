"""The rule weight that some cpusets meet, and the most that any placement could meet.

Rules are about domains: NUMA nodes, or L3 caches on a machine with one node. An anti-affinity is met when
the two containers share no domain. An affinity is met when the one with the smaller request lies inside
the domains of the larger, and the larger lies in the fewest that hold it.
"""

from typing import NamedTuple

from tests.benchmarks.quality.model import MILLI, ContainerSpec
from tests.benchmarks.quality.playback import has_its_cpus
from tests.benchmarks.quality.solver import minimize, new_program
from tests.benchmarks.quality.zones import fewest


class Tie(NamedTuple):
    """A rule whose owner and target both run."""

    smaller: ContainerSpec
    larger: ContainerSpec
    weight: int
    near: bool


class Optimum(NamedTuple):
    weight: int
    domains: dict[ContainerSpec, set[int]]
    """Of the containers that rules are about."""


def ties_among(containers):
    by_id = {each.id: each for each in containers}
    return [
        Tie(
            *sorted((owner, by_id[rule.target]), key=lambda each: (each.milli, each.id)),
            rule.weight,
            rule.near,
        )
        for owner in containers
        for rule in owner.rules
        if rule.target in by_id
    ]


def domains_of(hardware, cpus):
    return {index for index, domain in hardware.domains.items() if domain & cpus}


def domains_used(hardware, cpusets):
    """A container that lacks its CPUs is given none, so that it meets no rule."""
    return {
        each: domains_of(hardware, cpuset.cpus) if has_its_cpus(each, cpusets) else set()
        for each, cpuset in cpusets.items()
    }


def fewest_domains(hardware, container):
    usable = hardware.grantable if container.exclusive else hardware.shareable
    return fewest([domain & usable for domain in hardware.domains.values()], container.cpus)


def is_met(hardware, tie, domains):
    smaller, larger = domains[tie.smaller], domains[tie.larger]
    if not (smaller and larger):
        return False
    if tie.near:
        return smaller <= larger and len(larger) <= fewest_domains(hardware, tie.larger)
    return not smaller & larger


def optimum(hardware, containers, fixed):
    """`fixed` holds the CPUs of the exclusive containers that cannot move.

    The others may lie anywhere, so long as each domain has the CPUs for the requests that are put in it.
    """
    ties, program = ties_among(containers), new_program()
    tied = {each for tie in ties for each in (tie.smaller, tie.larger)}
    taken = sum(fixed.values())
    grantable, shareable = (
        {index: (domain & usable & ~taken).bit_count() for index, domain in hardware.domains.items()}
        for usable in (hardware.grantable, hardware.shareable)
    )
    uses, amounts = {}, {}
    for each in containers:
        if each in fixed:
            own = domains_of(hardware, fixed[each])
            uses[each] = {
                index: program.addIntegral(index in own, index in own) for index in hardware.domains
            }
        elif each in tied:
            uses[each], amounts[each] = _place(program, each, grantable if each.exclusive else shareable)
    # Exclusive containers that no rule is about need only be somewhere, and such sharers float.
    rest = {index: program.addIntegral(0) for index in hardware.domains}
    program.addConstr(sum(rest.values()) == sum(x.cpus for x in containers if x.exclusive and x not in uses))
    for index in hardware.domains:
        granted = rest[index] + sum(own[index] for each, own in amounts.items() if each.exclusive)
        shared = sum(own[index] for each, own in amounts.items() if not each.exclusive)
        program.addConstr(granted <= grantable[index])
        program.addConstr(granted + shared <= shareable[index])
    broken = [_broken(program, hardware, tie, uses) for tie in ties]
    for conflict in _conflicts(hardware, ties):
        program.addConstr(sum(broken[index] for index in conflict) >= 1)
    lost = minimize(program, program.qsum(tie.weight * x for tie, x in zip(ties, broken, strict=True)))
    domains = {each: {index for index, x in uses[each].items() if program.val(x) > 0.5} for each in tied}
    return Optimum(sum(tie.weight for tie in ties) - lost, domains)


def _place(program, container, room):
    """Return the variables that say whether it uses each domain, and how many CPUs of it."""
    size = container.milli / MILLI
    least = 1 if container.exclusive else 1 / MILLI
    uses = {index: program.addBinary() for index in room}
    amounts = {
        index: program.addIntegral(0) if container.exclusive else program.addVariable(0) for index in room
    }
    for index, most in room.items():
        program.addConstr(amounts[index] <= min(size, most) * uses[index])
        program.addConstr(amounts[index] >= least * uses[index])
    program.addConstr(sum(amounts.values()) == size)
    return uses, amounts


def _broken(program, hardware, tie, uses):
    """Return a variable that is 1 unless the rule is met."""
    broken, smaller, larger = program.addBinary(), uses[tie.smaller], uses[tie.larger]
    for index in hardware.domains:
        if tie.near:
            program.addConstr(smaller[index] <= larger[index] + broken)
        else:
            program.addConstr(smaller[index] + larger[index] <= 1 + broken)
    if tie.near:
        needed = fewest_domains(hardware, tie.larger)
        program.addConstr(sum(larger.values()) <= needed + (len(larger) - needed) * broken)
    return broken


def _conflicts(hardware, ties):
    """Return sets of ties, by index, that cannot all be met. They change no optimum, but shorten its proof.

    Affinities that are met keep other containers inside the fewest domains of a root. Those must have
    room for them all, and none of them can be apart from the root.
    """
    sizes = sorted(
        ((domain & hardware.shareable).bit_count() for domain in hardware.domains.values()), reverse=True
    )
    needs = {tie.larger: fewest_domains(hardware, tie.larger) for tie in ties if tie.near}
    conflicts, seen = set(), set()

    def grow(root, inside, chosen):
        if (root, chosen) in seen:
            return
        seen.add((root, chosen))
        if sum(each.milli for each in inside) > sum(sizes[: needs[root]]) * MILLI:
            conflicts.add(chosen)
            return
        for index, tie in enumerate(ties):
            pair = {tie.smaller, tie.larger}
            if not tie.near:
                if root in pair and pair <= inside:
                    conflicts.add(chosen | {index})
            elif len(pair & inside) == 1 and (tie.larger in inside or needs[tie.larger] == 1):
                grow(root, inside | pair, chosen | {index})

    for index, tie in enumerate(ties):
        if tie.near:
            grow(tie.larger, {tie.smaller, tie.larger}, frozenset({index}))
    return sorted(sorted(each) for each in conflicts if not any(other < each for other in conflicts))
