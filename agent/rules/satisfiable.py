"""Whether any CPU could meet some rules on CPU labels, worked out without a machine."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from agent.rules.labels import ARCH_KEYS, OS_KEYS
from agent.rules.model import ZONE_NAME, CpuOperator, CpuRequirement, CpuRule
from agent.rules.selectors import label_meets
from topology.arch import ARCHITECTURES
from topology.machine import Level

Values = Mapping[str, Collection[str | None]]
"""The values that a label can have. None stands for a CPU without the label."""
_Term = frozenset[CpuRequirement]

BUILT_IN_VALUES: Values = {
    Level.MACHINE.value: ("0",),
    "core-type": ("performance", "efficiency"),
    "isolated": ("true", "false"),
    **dict.fromkeys(OS_KEYS, ("linux",)),
    **dict.fromkeys(ARCH_KEYS, ARCHITECTURES),
}
NUMBERED_KEYS = frozenset(level.value for level in Level)
_ON_EVERY_CPU = (Level.MACHINE, Level.SOCKET, Level.DIE, Level.CORE)
_MOST_TERMS = 256


def can_hold(rules: Iterable[CpuRule], values: Values) -> bool:
    """A label that is not in `values` may have any value. Rules that are too many to try count as holding."""
    return bool(_joint_terms(rules, values))


def pinned_values(rules: Iterable[CpuRule], key: str, values: Values) -> frozenset[str | None] | None:
    """Return the only values of a label that the rules allow, or None if there is no end to them."""
    found: set[str | None] = set()
    for term in _joint_terms(rules, values):
        own = [each for each in term if each.key == key]
        if key not in values and not any(each.operator is CpuOperator.IN for each in own):
            return None
        found.update(_meeting(key, own, values))
    return frozenset(found)


def _joint_terms(rules: Iterable[CpuRule], values: Values) -> set[_Term]:
    """Multiply the rules out into the terms that a CPU could meet."""
    joint: set[_Term] = {frozenset()}
    for rule in rules:
        own = [each for term in rule.terms if term for each in _by_label(term)]
        # Skipping a rule is safe: it can hide a contradiction, but never invent one.
        if len(joint) * len(own) <= _MOST_TERMS:
            joint = {both for one in joint for other in own if _is_possible(both := one | other, values)}
    return joint


def _by_label(term: Sequence[CpuRequirement]) -> list[_Term]:
    """Say with labels what a term says with zone names: numa/1 is numa=1."""
    terms = [frozenset(each for each in term if each.key != ZONE_NAME)]
    for requirement in (each for each in term if each.key == ZONE_NAME):
        numbers: dict[str, tuple[str, ...]] = {}
        for level, _, number in (name.partition("/") for name in requirement.values):
            numbers[level] = (*numbers.get(level, ()), number or "0")
        parts = {CpuRequirement(level, requirement.operator, each) for level, each in numbers.items()}
        if requirement.operator is CpuOperator.NOT_IN:
            terms = [each | parts for each in terms]
        elif len(terms) * len(parts) <= _MOST_TERMS:
            terms = [each | {part} for each in terms for part in parts]
    return terms


def _is_possible(term: _Term, values: Values) -> bool:
    return all(
        any(True for _ in _meeting(key, [each for each in term if each.key == key], values))
        for key in {each.key for each in term}
    )


def _meeting(key: str, requirements: Sequence[CpuRequirement], values: Values) -> Iterator[str | None]:
    possible = values[key] if key in values else _worth_trying(key, requirements)
    for value in possible:
        if all(_meets(value, each) for each in requirements):
            yield value


def _worth_trying(key: str, requirements: Sequence[CpuRequirement]) -> list[str | None]:
    """Return values of which one meets the requirements if any value does."""
    named = [value for each in requirements for value in each.values]
    bounds = [int(each.values[0]) for each in requirements if each.operator in ("Gt", "Lt")]
    # Each named value excludes at most one number, so a few numbers beside each bound are enough.
    steps = range(-len(named) - 1, len(named) + 2)
    tried = [*named, *(str(bound + step) for bound in (0, *bounds) for step in steps)]
    if key in NUMBERED_KEYS:
        tried = [value for value in tried if value.isdecimal() and value == str(int(value))]
    return [*tried] if key in _ON_EVERY_CPU else [*tried, None]


def _meets(value: str | None, requirement: CpuRequirement) -> bool:
    return label_meets(value, requirement.operator, requirement.values)
