"""What is left of a pod's rules for all its containers, for one that is exempt from the hard ones."""

from dataclasses import replace

from agent.rules.model import ContainerRules, CpuRule, Exemption, Strength
from agent.rules.placement_annotation import AFFINITY_FIELDS, Entry
from agent.rules.strengths import WEIGHTS

_LEFT_TO_EPHEMERAL = ("nodeName", "nodeSelector", *AFFINITY_FIELDS, "tolerations", "nearDevices")


def spared_entry(common: Entry, exemption: Exemption | None) -> Entry:
    """Return the entry under "*" as it holds for such a container."""
    if exemption in (None, Exemption.SHARED):
        return common
    if exemption is Exemption.SHARED_INIT:
        return replace(common, whole_cores=None, own=None, distribute=None, threads_per_core=None)
    # An ephemeral container only prefers its pod's CPUs. Hard rules about others could move them, so they go.
    return Entry(
        node_name=common.node_name and _preferred(common.node_name),
        node_selector={key: _preferred(rule) for key, rule in common.node_selector.items()},
        node_affinity=[_preferred(rule) for rule in common.node_affinity],
        peers=[rule for rule in common.peers if rule.strength is Strength.PREFERRED],
        tolerations=common.tolerations,
        near_devices=common.near_devices,
        places={name: place for name, place in common.places.items() if name in _LEFT_TO_EPHEMERAL},
    )


def for_ephemeral(rules: ContainerRules) -> ContainerRules:
    """Take away the other causes of a refusal: strict hints, and a malformed annotation."""
    wanted = rules.preferences
    return replace(
        rules,
        preferences=replace(wanted, hints=replace(wanted.hints, strict=False)),
        warnings=(rules.refusal, *rules.warnings) if rules.refusal else rules.warnings,
        refusal=None,
    )


def _preferred(rule: CpuRule) -> CpuRule:
    return replace(rule, strength=Strength.PREFERRED, weight=rule.weight or WEIGHTS[1])
