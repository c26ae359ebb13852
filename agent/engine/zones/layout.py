"""The machine as the configuration divides it: reserved CPUs, labels and taints."""

from collections.abc import Callable, Hashable, Mapping
from copy import copy
from types import MappingProxyType
from typing import Any, TypeVar, TypeVarTuple

from agent.config.model import Settings, Taint, ZoneSettings
from agent.config.warnings import config_warnings
from agent.engine.zones.domains import Domains, Zones
from agent.rules.contradictions import hard_cpu_rules
from agent.rules.labels import platform_labels
from agent.rules.model import (
    EVERY_LEVEL,
    NEAR_LEVEL,
    ZONE_NAME,
    ContainerRules,
    CpuOperator,
    CpuRequirement,
    CpuRule,
    TaintEffect,
)
from agent.rules.selectors import label_meets
from topology.cpuset import CpuSet, first, format_list, mask_of, members, parse_list, union
from topology.machine import Level, Machine

_NOWHERE = Domains(())
_MOST_CACHED = 2048
_Arguments = TypeVarTuple("_Arguments")
_Result = TypeVar("_Result")


def taint_text(taint: Taint) -> str:
    return f"{taint.key}={taint.value}:{taint.effect}" if taint.value else f"{taint.key}:{taint.effect}"


class Layout(Zones):
    def __init__(self, machine: Machine, settings: Settings) -> None:
        super().__init__(machine)
        self.machine = machine
        self.warnings = [warning.cause for warning in config_warnings(settings)]
        self.reserved = self._choose_reserved(settings)
        self.isolated = machine.isolated & self.cpus & ~self.reserved
        kept_out = self.isolated | (self.reserved if settings.reserved.strict else 0)
        self.ordinary = self.cpus & ~kept_out or self.reserved
        """The CPUs that shared containers may use while nobody holds them."""
        self.nested_spans = self._find_nested_spans()
        self.beside_reserved = self.with_siblings(self.reserved) & ~self.reserved
        """These share a core with the system's own work and its interrupts."""
        self.labels = self._built_in_labels()
        self.operator_keys: dict[str, None] = {}
        self.taints: dict[Taint, CpuSet] = {}
        for position, zone in enumerate(settings.zones):
            self._apply(zone, self._cpus_of(zone, position))
        repelling = (x for taint, x in self.taints.items() if taint.effect != TaintEffect.PREFER_NO_SCHEDULE)
        self.untainted = self.ordinary & ~union(repelling)
        """The ordinary CPUs that need no toleration."""
        self.min_shared = _count_of(settings.min_shared_cpus, self.cpus.bit_count())
        """How many of those stay shared."""
        self._results: dict[Hashable, Any] = {}
        self._descriptions: dict[CpuSet, tuple[str, Mapping[str, str]]] = {}
        self._domains_by_key = {key: Domains(values.values()) for key, values in self.labels.items()}
        self._domains_by_key[NEAR_LEVEL] = self._domains_by_key[EVERY_LEVEL] = self.near
        small = (self.domains_for(x) for x in (Level.CORE, Level.CLUSTER))
        self.below_caches = [x for x in small if len(x.domains) > len(self.cells.domains)]
        """The levels whose zones are too small to be a home, unless a container asks for that."""
        for key in ("core-type", "isolated", *self.operator_keys):
            for value, cpus in self.labels[key].items():
                self.add_region(f"{key}={value}", cpus)

    def unreserved(self, area: CpuSet = -1) -> CpuSet:
        """Return the CPUs there that could be exclusive on an empty machine, isolated ones included."""
        return area & ~self.reserved

    def grantable(self, *, isolated: bool) -> CpuSet:
        """Return those of one kind. A container's exclusive CPUs are all isolated, or none is."""
        return self.isolated if isolated else self.ordinary & ~self.reserved

    def for_twin(self, machine: Machine) -> "Layout":
        """Share this layout with a machine that differs only in its amounts of memory and its devices."""
        twin = copy(self)
        twin.machine = machine
        return twin

    def _find_nested_spans(self) -> set[CpuSet]:
        """Return the ordinary CPUs of zones of which any two are apart, or one inside the other."""
        spans, chain = {self.ordinary}, [self.levels[Level.MACHINE]]
        for level in self.all_grades:
            if all(chain[-1].holder(domain) for domain in level.domains):
                chain.append(level)
                spans.update(domain & self.ordinary for domain in level.domains)
        return spans

    def _choose_reserved(self, settings: Settings) -> CpuSet:
        if settings.reserved.cpus:
            listed = parse_list(settings.reserved.cpus)
            if missing := listed & ~self.cpus:
                self.warnings.append(f"reserved.cpus names CPUs that are not online: {format_list(missing)}")
            if listed & self.cpus:
                return listed & self.cpus
        usable = self.cpus & ~self.machine.isolated or self.cpus
        if not settings.reserved.count:
            return first(usable, 1)
        core_by_core = [cpu for core in self.cores.domains for cpu in members(core & usable)]
        return mask_of(core_by_core[: settings.reserved.count])

    def _built_in_labels(self) -> dict[str, dict[str, CpuSet]]:
        labels = {
            level.value: {str(zone.index): zone.cpus for zone in zones}
            for level, zones in self.machine.zones.items()
        }
        labels[Level.NUMA] = labels[Level.NUMA] or {"0": self.cpus}
        for key, chosen, name, other_name in (
            ("core-type", self.machine.efficiency, "efficiency", "performance"),
            ("isolated", self.isolated, "true", "false"),
        ):
            values = {name: self.cpus & chosen, other_name: self.cpus & ~chosen}
            labels[key] = {value: cpus for value, cpus in values.items() if cpus}
        return labels | {key: {value: self.cpus} for key, value in platform_labels(self.machine.arch).items()}

    def _cpus_of(self, zone: ZoneSettings, position: int) -> CpuSet:
        cpus = parse_list(zone.cpus) & self.cpus if zone.cpus else self.regions.get(zone.zone or "", 0)
        if not cpus:
            self.warnings.append(f"zones[{position}] ({zone.cpus or zone.zone}) has no online CPU here")
        return cpus

    def _apply(self, zone: ZoneSettings, cpus: CpuSet) -> None:
        for key, value in zone.labels.items():
            # A CPU has one value for a key, and the later entry wins.
            values = {old: held & ~cpus for old, held in self.labels.get(key, {}).items()}
            values[value] = values.get(value, 0) | cpus
            self.labels[key] = {name: held for name, held in values.items() if held}
            self.operator_keys[key] = None
        for taint in zone.taints:
            self.taints[taint] = self.taints.get(taint, 0) | cpus

    def cached(self, work: Callable[["Layout", *_Arguments], _Result], *arguments: *_Arguments) -> _Result:
        """Remember a result that depends only on this layout and the arguments."""
        key = (work, arguments)
        result: _Result | None = self._results.get(key)
        if result is None:
            if len(self._results) >= _MOST_CACHED:
                self._results.clear()
            result = self._results[key] = work(self, *arguments)
        return result

    def domains_for(self, key: str) -> Domains:
        """Return the domains of a topology key. CPUs without the label are in none."""
        return self._domains_by_key.get(key, _NOWHERE)

    def describe(self, cpus: CpuSet) -> tuple[str, Mapping[str, str]]:
        """Return a zone's name, and the labels that all its CPUs share."""
        if cpus not in self._descriptions:
            labels = {k: v for k, values in self.labels.items() for v, x in values.items() if not cpus & ~x}
            self._descriptions[cpus] = (self.label(cpus), MappingProxyType(labels))
        return self._descriptions[cpus]

    def select(self, rule: CpuRule) -> CpuSet:
        selected = 0
        for term in rule.terms:
            cpus = self.cpus if term else 0
            for requirement in term:
                cpus &= self._meeting(requirement)
            selected |= cpus
        return selected

    def select_required(self, rules: ContainerRules) -> CpuSet:
        """Return the CPUs that meet all of a container's hard rules on labels."""
        cpus = self.cpus
        for rule in hard_cpu_rules(rules):
            cpus &= self.select(rule)
        return cpus

    def _meeting(self, requirement: CpuRequirement) -> CpuSet:
        values = self.regions if requirement.key == ZONE_NAME else self.labels.get(requirement.key, {})
        match requirement.operator:
            case CpuOperator.IN:
                return union(values.get(value, 0) for value in requirement.values)
            case CpuOperator.NOT_IN:
                return ~union(values.get(value, 0) for value in requirement.values)
            case CpuOperator.EXISTS:
                return union(values.values())
            case CpuOperator.DOES_NOT_EXIST:
                return ~union(values.values())
            case CpuOperator.GT | CpuOperator.LT:
                operator, bounds = requirement.operator, requirement.values
                return union(cpus for value, cpus in values.items() if label_meets(value, operator, bounds))


def _count_of(amount: int | str, whole: int) -> int:
    """A share is rounded up."""
    return amount if isinstance(amount, int) else -(-int(amount.removesuffix("%")) * whole // 100)
