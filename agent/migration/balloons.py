"""The balloons policy. A balloon for each container becomes exclusive CPUs; one that several share cannot."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from agent.migration.resource_policy import reserved_namespaces, translate_pinning
from agent.migration.setting import Setting
from agent.migration.translation import Translation
from agent.rules.glob import has_wildcard
from agent.rules.labels import VALUE_PATTERN
from agent.text import quoted

_Select = dict[str, Any]
_NAMES = {
    "name": "container",
    "labels/io.kubernetes.container.name": "container",
    "namespace": "namespace",
    "pod/namespace": "namespace",
    "pod/name": "pod",
}
_CLASSES = ("Guaranteed", "Burstable", "BestEffort")
_DEVICE = re.compile(r"/sys/(?:class/net|bus/pci/devices)/([^/]+)(?:/device)?/?|(/dev/.+)")
_CORE_TYPES = {"performance": "high", "efficient": "low"}
_SIZES = ("minCPUs", "maxCPUs", "minBalloons", "maxBalloons")


class _Type(NamedTuple):
    name: str
    selects: list[_Select]
    placement: dict[str, Any]
    preferences: dict[str, Any]


def translate_balloons(section: Setting, result: Translation) -> None:
    # The balloons policy ignores the QoS class.
    result.config["preferSharedCPUs"] = True
    result.config["defaultProfile"] = "spread" if section.at("allocatorTopologyBalancing").flag() else "pack"
    translate_pinning(section, result)
    types = [_read_type(item, section, result) for item in section.at("balloonTypes").items()]
    # With balloons the first type that matches wins. In nearfar the last policy does.
    neutral: dict[str, Any] = {}
    for each in reversed([x for x in types if x.selects]):
        for select in each.selects:
            result.add_policy(
                each.name, select, placement=each.placement, preferences=neutral | each.preferences
            )
        neutral |= {
            x: False for x, value in each.preferences.items() if value is True and x != "memory.preserve"
        }
    named = {select.get("namespace") for each in types for select in each.selects}
    reserved = result.config["reservedPoolNamespaces"] = [
        x for x in reserved_namespaces(section) if x not in named
    ]
    if neutral:
        for namespace in reserved:
            result.add_policy(
                "reserved", {"namespace": namespace}, preferences={"prefer-reserved-cpus": True}
            )
    for select in _selects(section.at("preserve", "matchExpressions"), result):
        result.add_policy("preserve", select, preferences={"cpu.preserve": True, "memory.preserve": True})
    result.differs(section, "containers without exclusive CPUs share all the others, not one balloon's")
    result.differs(section, "the annotation balloon.balloons.resource-policy.nri.io has no effect")
    if len(types) > 1:
        how = "a container that several types match also gets the later ones' rules that the first lacks"
        result.differs(section.at("balloonTypes"), how)


def _read_type(item: Setting, section: Setting, result: Translation) -> _Type:
    name = item.at("name").text("balloon")
    selects: list[_Select] = [{"namespace": pattern} for pattern in item.at("namespaces").texts()]
    each = _Type(name, [*selects, *_selects(item.at("matchExpressions"), result)], {}, {})
    if not each.selects:
        result.drop(item, f"the type {quoted(name)} selects no container in a way that a policy can")
        return each
    if name == "reserved":
        each.preferences["prefer-reserved-cpus"] = True
    elif item.at("preferNewBalloons").flag() and not item.at("shareIdleCPUsInSame"):
        _read_dedicated(item, section, each, result)
    else:
        why = "is a pool that several containers share and that grows with them; they run on the shared CPUs"
        result.dropped.append(f"{item.place}: the type {quoted(name)} {why}")
    if item.at("hideHyperthreads").flag():
        each.preferences["hide-hyperthreads"] = True
    if pin := item.at("pinMemory"):
        each.preferences["memory.preserve"] = not pin.flag()
        if pin.flag() and not section.at("pinMemory").flag(True):
            each.preferences["pin-memory"] = True
    if kinds := item.at("memoryTypes").texts():
        each.preferences["memory-type"] = ",".join(kinds).lower()
    for device in item.at("preferCloseToDevices").items():
        if found := _DEVICE.fullmatch(device.text()):
            each.placement.setdefault("nearDevices", []).append(found[1] or found[2])
        else:
            result.drop(device, "nearDevices takes an interface, a PCI address or a path in /dev")
    return each


def _read_dedicated(item: Setting, section: Setting, each: _Type, result: Translation) -> None:
    each.preferences["exclusive"] = True
    how = "each container gets the whole CPUs of its own request, and shared ones too if its limit is higher"
    result.differs(item, how)
    item.at("preferSpreadingPods").take()
    for key in _SIZES:
        result.drop(item.at(key), "a container's request is its size, and no CPUs are held in advance")
    if item.at("preferIsolCpus").flag():
        each.preferences["prefer-isolated-cpus"] = True
    if core_type := item.at("preferCoreType").choice(_CORE_TYPES, ""):
        each.preferences["prefer-cpu-priority"] = _CORE_TYPES[core_type]
    spreading = item.at("preferSpreadOnPhysicalCores") or section.at("preferSpreadOnPhysicalCores")
    causes = [spreading] if spreading.flag() else []
    for load in item.at("loads").items():
        classes = [x for x in section.at("loadClasses").items() if x.at("name").node.value == load.node.value]
        for found in classes:
            if found.at("level").node.value == "core" and found.at("overloadsLevelInBalloon").flag():
                found.take()
                causes.append(load.take())
    if causes:
        each.placement["threadsPerCore"] = 1
        result.differs(causes[0], "a container is refused if it would need two threads of one core")


def _selects(expressions: Setting, result: Translation) -> Iterator[_Select]:
    """A container that meets any one of the expressions is selected."""
    for expression in expressions.items():
        key, operator = expression.at("key").text(), expression.at("operator").text()
        found = [_select(key, operator, value) for value in expression.at("values").texts()]
        if operator == "AlwaysTrue":
            yield {}
        elif found and None not in found:
            yield from (select for select in found if select is not None)
        else:
            result.drop(
                expression,
                f"a policy cannot select by {quoted(key)} with {quoted(operator)} and these values",
            )


def _select(key: str, operator: str, value: str) -> _Select | None:
    if operator not in ("Equals", "In", "Matches", "MatchesAny"):
        return None
    is_glob = operator.startswith("Matches") or value == "*"
    if key in _NAMES and (is_glob or not has_wildcard(value)):
        return {_NAMES[key]: value}
    if key in ("qosclass", "pod/qosclass") and value in _CLASSES:
        return {"qos": value}
    if key.startswith("pod/labels/") and re.fullmatch(VALUE_PATTERN, value):
        return {"labels": {key.removeprefix("pod/labels/"): value}}
    return None
