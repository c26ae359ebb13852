"""A workload as plain data: a list of arrivals and departures that is the same for every plugin."""

import json
from dataclasses import dataclass, field

MIB = 1 << 20
GIB = 1 << 30
MILLI = 1000
HUGE_PAGE = GIB


@dataclass(frozen=True)
class Rule:
    target: str
    """The id of one container."""
    weight: int
    near: bool
    """True for an affinity, False for an anti-affinity."""

    def __str__(self):
        return f"{'near' if self.near else 'far from'} {self.target} by {self.weight}"


@dataclass(eq=False)
class ContainerSpec:
    pod: str
    name: str
    milli: int
    """Its CPU request, and its limit."""
    exclusive: bool = False
    movable: bool = False
    """Of an exclusive container. A shared one may always move."""
    memory: int = 256 * MIB
    huge_pages: int = 0
    devices: tuple[int, ...] = ()
    """The NUMA node of each."""
    rules: list[Rule] = field(default_factory=list)

    @property
    def id(self):
        return f"{self.pod}/{self.name}"

    @property
    def cpus(self):
        return -(-self.milli // MILLI)


@dataclass(eq=False)
class PodSpec:
    containers: list[ContainerSpec]
    """In their order of arrival."""
    owner: str = ""
    """Pods with one owner are replicas."""

    @property
    def name(self):
        return self.containers[0].pod

    @property
    def main(self):
        return max(self.containers, key=lambda each: each.milli)

    @property
    def milli(self):
        return sum(each.milli for each in self.containers)

    @property
    def memory(self):
        return sum(each.memory for each in self.containers)

    @property
    def guaranteed(self):
        return any(each.exclusive for each in self.containers)

    @property
    def labels(self):
        return {"member": self.name} | ({"pod-template-hash": self.owner} if self.owner else {})

    def annotations(self):
        """In the peer's syntax, which nearfar reads too."""
        annotations = {}
        for each in self.containers:
            if each.exclusive and each.movable:
                annotations[f"movable.nearfar/container.{each.name}"] = "true"
            if self.guaranteed and not each.exclusive:
                annotations[f"prefer-shared-cpus.resource-policy.nri.io/container.{each.name}"] = "true"
        for kind, near in (("affinity", True), ("anti-affinity", False)):
            rules = {
                each.name: own
                for each in self.containers
                if (own := [_full_rule(rule) for rule in each.rules if rule.near == near])
            }
            if rules:
                annotations[f"resource-policy.nri.io/{kind}"] = json.dumps(rules)
        return annotations


def _full_rule(rule):
    pod, name = rule.target.split("/")
    return {
        "scope": {"key": "pod/labels/member", "operator": "Equals", "values": [pod]},
        "match": {"key": "name", "operator": "Equals", "values": [name]},
        "weight": rule.weight,
    }


@dataclass(frozen=True)
class Arrival:
    pod: PodSpec


@dataclass(frozen=True)
class Departure:
    pod: PodSpec
