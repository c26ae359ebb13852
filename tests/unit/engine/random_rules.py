"""Random hard rules, each with a judge that works on plain sets and shares no code with the engine."""

import math
from dataclasses import dataclass, field

from agent.workload.model import Container
from tests.support.node import (
    ENFORCED,
    GIB,
    MIB,
    MOVABLE,
    REQUIRED,
    burstable,
    far,
    guaranteed,
    make_pod,
    near,
    placement,
    term,
)
from topology.cpuset import members
from topology.machine import Level

APPS = "abc"
TENANTS = ("default", "other", "third", "kube-system")
KEYS = ("socket", "numa", "l3", "core")


def domains(machine, key):
    return [set(members(zone.cpus)) for zone in machine.zones[Level(key)]]


def cover(machine, key, cpus):
    return set().union(*(domain for domain in domains(machine, key) if domain & cpus))


@dataclass
class Spec:
    name: str
    app: str
    count: int
    exclusive: bool
    priority: int = 0
    namespace: str = "default"
    movable: bool = False
    not_in: tuple | None = None
    within: str | None = None
    whole_cores: bool = False
    apart: tuple | None = None
    beside: tuple | None = None
    strength: str = REQUIRED
    hints: dict = field(default_factory=dict)
    fraction: float = 0.0
    limit: int = 0
    own: str | None = None
    distribute: str | None = None
    one_thread: bool = False
    local_gib: int = 0
    spread: str | None = None

    @property
    def is_shaped(self):
        return bool(self.own or self.distribute or self.one_thread or self.local_gib or self.spread)

    def is_bound(self, machine):
        excludes = self.not_in and any(
            x.index == self.not_in[1] for x in machine.zones[Level(self.not_in[0])]
        )
        return self.is_shaped or bool(
            excludes or self.within or self.whole_cores or self.apart or self.beside
        )

    @property
    def size(self):
        if self.exclusive:
            return guaranteed(self.count + self.fraction, self.local_gib * GIB or 64 * MIB)
        return burstable(self.count / 2, self.limit and max(self.limit, self.count))

    @property
    def annotations(self):
        fields = {"wholeCores": self.whole_cores} | ({"within": self.within} if self.within else {})
        shapes = {"own": self.own, "distribute": self.distribute, "threadsPerCore": int(self.one_thread)}
        fields |= {name: x for name, x in (shapes | {"localMemory": bool(self.local_gib)}).items() if x}
        if self.spread:
            constraint = term(self.app, self.spread, maxSkew=1, whenUnsatisfiable="DoNotSchedule")
            fields["topologySpreadConstraints"] = [constraint]
        if self.not_in:
            expression = {"key": self.not_in[0], "operator": "NotIn", "values": [str(self.not_in[1])]}
            fields["nodeAffinity"] = {
                self.strength: {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}
            }
        for kind, rule in (("podAntiAffinity", self.apart), ("podAffinity", self.beside)):
            if rule:
                fields[kind] = {self.strength: [term(*rule, namespaces=list(TENANTS))]}
        extra = {"prefer-shared-cpus.nearfar": "false"} if self.fraction else {}
        return placement(**fields) | self.hints | extra | (MOVABLE if self.movable else {})

    def add_to(self, node):
        pod = {"app": self.app, "priority": self.priority, "namespace": self.namespace}
        return node.add(self.name, self.size, self.annotations, **pod)

    def allows(self, machine, cpus, others):
        """Whether its own rules allow these CPUs; `others` pairs each other container with its CPUs."""
        if self.not_in and any(
            zone.index == self.not_in[1] and cpus & set(members(zone.cpus))
            for zone in machine.zones[Level(self.not_in[0])]
        ):
            return False
        if self.within and not any(cpus <= domain for domain in domains(machine, self.within)):
            return False
        if self.whole_cores and any(cover(machine, "core", cpus) & theirs for _, theirs in others):
            return False
        if self.apart and any(
            x.app == self.apart[0] and cover(machine, self.apart[1], cpus) & theirs for x, theirs in others
        ):
            return False
        if self.beside:
            company = set().union(*(theirs for x, theirs in others if x.app == self.beside[0]))
            return cpus <= cover(machine, self.beside[1], company) or (
                not company and self.app == self.beside[0]
            )
        return True


def add_a_shape(rng, spec):
    """Give it one of the rules that `shape_allows` judges, and now and then a second."""
    for _ in range(rng.choice([1, 1, 2])):
        name = (
            rng.choice(["own", "distribute", "one_thread", "local_gib", "spread"])
            if spec.exclusive
            else "spread"
        )
        values = {"one_thread": [True], "local_gib": [1, 3, 5], "own": KEYS[1:], "distribute": KEYS[:3]}
        setattr(spec, name, rng.choice(values.get(name, KEYS[:3])))
    return spec


def shape_allows(spec, machine, cpus, others, reserved, *, placed=False):
    """`others` pairs each other container that does not float with its CPUs. Memory is judged elsewhere."""
    selected = set(members(machine.cpus))
    if spec.not_in:
        zones = machine.zones[Level(spec.not_in[0])]
        selected -= {cpu for zone in zones if zone.index == spec.not_in[1] for cpu in members(zone.cpus)}
    if spec.own and cover(machine, spec.own, cpus) & reserved.union(*(theirs for _, theirs in others)):
        return False
    if spec.one_thread and any(len(core & cpus) > 1 for core in domains(machine, "core")):
        return False
    if spec.distribute:
        barred = cover(machine, "core", reserved) if spec.whole_cores else reserved
        usable = selected - barred - (cover(machine, spec.own, barred) if spec.own else set())
        usable &= cover(machine, spec.within, cpus) if spec.within else usable
        unit = len(domains(machine, "core")[0]) if spec.whole_cores and not spec.one_thread else 1
        shares = [math.ceil(len(x & cpus) / unit) for x in domains(machine, spec.distribute) if x & usable]
        if not shares or max(shares) - min(shares) > 1:
            return False
    if spec.spread:
        zones = [zone & selected for zone in domains(machine, spec.spread) if zone & selected]
        counts = [sum(x.app == spec.app and bool(theirs & zone) for x, theirs in others) for zone in zones]
        # Once it is placed, it may itself have raised the emptiest zone.
        least = min((n + bool(placed and x & cpus) for x, n in zip(zones, counts, strict=True)), default=0)
        return all(count + 1 - least <= 1 for zone, count in zip(zones, counts, strict=True) if zone & cpus)
    return True


def random_spec(rng, name, *, plain=True):
    """`plain` keeps to one namespace and priority, and to rules that are ignored during execution."""

    def sometimes(chance, value):
        return value if rng.random() < chance else None

    exclusive = rng.random() < 0.6
    spec = Spec(
        name,
        rng.choice(APPS),
        rng.randint(1, 3) if exclusive else rng.randint(0, 2),
        exclusive,
        not_in=sometimes(0.25, (rng.choice(KEYS), rng.randint(0, 2))),
        within=sometimes(0.25, rng.choice(KEYS)),
        whole_cores=exclusive and rng.random() < 0.15,
        apart=sometimes(0.25, (rng.choice(APPS), rng.choice(KEYS))),
        beside=sometimes(0.15, (rng.choice(APPS), rng.choice(KEYS))),
    )
    for rule in (near, far):
        if rng.random() < 0.3:
            spec.hints |= rule(**{f"p{rng.randrange(12)}": rng.randint(1, 100)})
    if not plain:
        spec.priority = rng.randint(0, 2)
        spec.namespace = rng.choice(["default", "default", "other"])
        spec.movable = rng.random() < 0.4
        spec.strength = rng.choice([REQUIRED, ENFORCED])
        spec.fraction = 0.5 * (exclusive and not spec.whole_cores and rng.random() < 0.2)
        spec.limit = rng.choice([0, 0, 2, 4])
    return spec


def random_rival(rng, name):
    """Return a pod's containers. Most have a rule about other tenants, which nothing keeps from breaking."""
    spec = random_spec(rng, name, plain=False)
    spec.namespace = rng.choice(TENANTS)
    spec.exclusive = spec.exclusive and rng.random() < 0.6
    spec.whole_cores &= spec.exclusive
    if rng.random() < 0.6:
        spec.apart = (rng.choice(APPS), rng.choice(KEYS))
    qos, size = spec.size
    sizes = {"main": size}
    if rng.random() < 0.5:
        sizes["side"] = (guaranteed(rng.choice([0.1, 1])) if spec.exclusive else burstable())[1]
    info = {"priority": spec.priority, "containers": sizes, "owner": f"ReplicaSet/{spec.app}"}
    pod = make_pod(name, qos, spec.annotations, app=spec.app, namespace=spec.namespace, **info)
    return [Container(f"{name}-{x}", x, pod, sizes[x]) for x in rng.sample(list(sizes), len(sizes))]
