"""Workloads built around a hidden placement that meets every rule, so that 100% is always possible."""

import json
import random
from dataclasses import dataclass, field

MACHINE = "sockets=2,nodes=4,cores=8,threads=2,memory=64Gi"
NODES = 8
CPUS_PER_NODE = 16
FULLNESS = 0.8
EXCLUSIVE_SHARE = 0.4
GROUP_SIZES = (2, 4)
ENEMIES_PER_CONTAINER = 0.5
MEMORY = 128 << 20
CONTAINER = "main"


@dataclass
class Member:
    """A pod of one container, labelled member=<name>."""

    name: str
    cpus: int
    exclusive: bool
    node: int
    near: dict[str, int] = field(default_factory=dict)
    far: dict[str, int] = field(default_factory=dict)

    @property
    def labels(self):
        return {"member": self.name}

    def annotations(self, prefix="nearfar", movable=True):
        """The peers' own syntax, so that a peer can be given the same workload under its prefix."""
        annotations = {"nearfar/movable": "true"} if self.exclusive and movable else {}
        for kind, weights in (("affinity", self.near), ("anti-affinity", self.far)):
            rules = [
                {
                    "scope": {"key": "pod/labels/member", "operator": "Exists"},
                    "match": {"key": "pod/labels/member", "operator": "Equals", "values": [name]},
                    "weight": weight,
                }
                for name, weight in weights.items()
            ]
            if rules:
                annotations[f"{prefix}/{kind}"] = json.dumps({CONTAINER: rules})
        return annotations


def generate(seed):
    """Return the members in their shuffled order of arrival."""
    rng = random.Random(seed)
    total = round(NODES * CPUS_PER_NODE * FULLNESS)
    shares = [total // NODES + (node >= NODES - total % NODES) for node in range(NODES)]
    members = []
    for node, cpus in enumerate(shares):
        members += fill_node(rng, node, cpus, f"m{node}")
    add_enemies(rng, members, members)
    rng.shuffle(members)
    return members


def fill_node(rng, node, cpus, prefix):
    """Return affine groups that request exactly `cpus` between them."""
    sizes = []
    while sum(sizes) < cpus or len(sizes) < GROUP_SIZES[0]:
        sizes = [*sizes, min(rng.randint(1, 3), cpus - sum(sizes))] if sum(sizes) < cpus else []
    members = [Member(f"{prefix}-{i}", n, rng.random() < EXCLUSIVE_SHARE, node) for i, n in enumerate(sizes)]
    rest = members
    while rest:
        size = rng.choice(
            [n for n in range(GROUP_SIZES[0], GROUP_SIZES[1] + 1) if len(rest) - n in (0, *range(2, 99))]
        )
        group, rest = rest[:size], rest[size:]
        for index, member in enumerate(group[1:], 1):
            # Each pair is tied with even odds, and a spanning tree keeps the group in one piece.
            tied = {rng.randrange(index)} | {other for other in range(index) if rng.random() < 0.5}
            for other in sorted(tied):
                owner, target = rng.sample([member, group[other]], 2)
                owner.near[target.name] = rng.randint(1, 100)
    return members


def add_enemies(rng, owners, population):
    for owner in owners:
        if rng.random() < ENEMIES_PER_CONTAINER:
            target = rng.choice([other for other in population if other.node != owner.node])
            owner.far[target.name] = rng.randint(1, 100)


def weight_met(members, cpus):
    """Judge from CPU numbers alone: `cpus` maps each name to its set. Returns (met, total)."""
    nodes = {name: {cpu // CPUS_PER_NODE for cpu in own} for name, own in cpus.items()}
    met = total = 0
    for member in members:
        own = nodes[member.name]
        near = [
            (weight, len(own | nodes[name]) == 1) for name, weight in member.near.items() if name in nodes
        ]
        far = [(weight, not own & nodes[name]) for name, weight in member.far.items() if name in nodes]
        met += sum(weight for weight, is_met in near + far if is_met)
        total += sum(weight for weight, _ in near + far)
    return met, total
