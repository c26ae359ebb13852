"""Random hard rules, each with a judge that works on plain sets and shares no code with the engine."""

from dataclasses import dataclass, field

from agent.workload.model import Container
from tests.support.node import (
    ENFORCED,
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

    def is_bound(self, machine):
        excludes = self.not_in and any(
            x.index == self.not_in[1] for x in machine.zones[Level(self.not_in[0])]
        )
        return bool(excludes or self.within or self.whole_cores or self.apart or self.beside)

    @property
    def size(self):
        if self.exclusive:
            return guaranteed(self.count + self.fraction)
        return burstable(self.count / 2, self.limit and max(self.limit, self.count))

    @property
    def annotations(self):
        fields = {"wholeCores": self.whole_cores} | ({"within": self.within} if self.within else {})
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
    standing = {"priority": spec.priority, "containers": sizes, "owner": f"ReplicaSet/{spec.app}"}
    pod = make_pod(name, qos, spec.annotations, app=spec.app, namespace=spec.namespace, **standing)
    return [Container(f"{name}-{x}", x, pod, sizes[x]) for x in rng.sample(list(sizes), len(sizes))]
