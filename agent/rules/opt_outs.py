"""A pod's own preferences that would spare it a field of an enforced policy, without naming that field."""

from collections.abc import Collection, Iterable, Mapping

from agent.rules.model import HintSource, QuietLevel
from agent.rules.placement_annotation import asks_by
from agent.rules.policy import CompiledPolicy
from agent.rules.preferences import Choice

_DECLINING = {
    "exclusive": False,
    "prefer-shared-cpus": True,
    "prefer-reserved-cpus": True,
    "cpu.preserve": True,
}
"""The values by which a pod does without exclusive CPUs."""
_NEED_EXCLUSIVE_CPUS = (
    "wholeCores",
    "own",
    "distribute",
    "threadsPerCore",
    "exclusive",
    "require-isolated-cpus",
    "quiet",
    "cpu-class",
)
_NEED_A_CPUSET = (
    "nodeName",
    "nodeSelector",
    "nodeAffinity",
    "podAffinity",
    "podAntiAffinity",
    "within",
    "localMemory",
    "topologySpreadConstraints",
    "nearDevices",
    "affinity",
    "anti-affinity",
    "prefer-shared-cpus",
    "prefer-reserved-cpus",
    "hide-hyperthreads",
    "strict.topologyhints",
)
_NEED_HINTS = ("strict.topologyhints", "pick-resources-by-hints")
_SWITCHED_OFF_BY = {
    "cpu.preserve": _NEED_A_CPUSET,
    "memory.preserve": ("pin-memory", "memory-type", "cold-start"),
    "topologyhints": _NEED_HINTS,
    "deny.topologyhints": _NEED_HINTS,
}
_EVERY_HINT = frozenset(HintSource) - {HintSource.NAMED}


def switching_off(
    policies: Collection[CompiledPolicy], policy_of: Mapping[str, str], own: Mapping[str, Choice]
) -> dict[str, str]:
    """Return those that would do so for any container, each with the policy."""
    return {
        name: policy
        for name, fields in _SWITCHED_OFF_BY.items()
        if name in own and _is_on(name, own[name]) and (policy := _enforcing(policies, policy_of, fields))
    }


def declining(
    policies: Iterable[CompiledPolicy], policy_of: Mapping[str, str], own: Mapping[str, Choice]
) -> dict[str, str]:
    """Return those that would do so only for a container that is due exclusive CPUs."""
    found = [name for name, value in _DECLINING.items() if name in own and own[name].value is value]
    policy = _enforcing(policies, policy_of, _NEED_EXCLUSIVE_CPUS) if found else None
    return dict.fromkeys(found, policy) if policy else {}


def _is_on(name: str, choice: Choice) -> bool:
    if name == "topologyhints":
        return choice.value is not None and not choice.value >= _EVERY_HINT
    return bool(choice.value)


def _enforcing(
    policies: Iterable[CompiledPolicy], policy_of: Mapping[str, str], fields: Collection[str]
) -> str | None:
    """Return the name of an enforced policy that wins one of these fields, and asks for something by it."""
    for policy in policies:
        if policy.enforce and any(policy_of.get(x) == policy.name and _asks(policy, x) for x in fields):
            return policy.name
    return None


def _asks(policy: CompiledPolicy, field: str) -> bool:
    """False for a value such as `wholeCores: false`."""
    if choice := policy.choices.get(field):
        return bool(choice.value) and choice.value is not QuietLevel.NONE
    if field in policy.hints:
        return bool(policy.hints[field])
    return asks_by(policy.entry, field)
