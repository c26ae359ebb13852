"""The engine and the rebalancer behind a small face, for tests that read like their scenario."""

from dataclasses import replace

import msgspec
import yaml

from agent.config.model import Settings
from agent.engine.engine import Engine
from agent.engine.outcomes import Found, NoticeKind, Refused
from agent.rebalancer.rebalancer import Rebalancer
from agent.rules.compile import compile_pod
from agent.workload.model import Container, Pod, PodInfo, Qos, Resources
from topology.cpuset import members, parse_list
from topology.machine import Level
from topology.synthetic import synthetic_machine

LAB = "sockets=2,nodes=2,cores=2,threads=2,memory=4Gi"
WIDE = "sockets=2,nodes=2,cores=4,threads=2,memory=16Gi"
MIB = 1 << 20
GIB = 1 << 30
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
ENFORCED = "requiredDuringSchedulingRequiredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
BOUND = {"nearfar/pin-memory": "true"}
MOVABLE = {"nearfar/movable": "true"}


def cpus(text):
    return set(members(parse_list(text)))


def settings(**keys):
    return msgspec.convert(keys, Settings)


def guaranteed(cpu, memory=64 * MIB):
    return Qos.GUARANTEED, Resources(round(cpu * 1000), round(cpu * 1000), memory, memory)


def burstable(cpu=0.1, limit=0, memory=0):
    return Qos.BURSTABLE, Resources(round(cpu * 1000), round(limit * 1000), 0, memory)


def best_effort():
    return Qos.BEST_EFFORT, Resources()


def hint(kind, weights, owner="main"):
    """Node-wide rules in the peers' syntax, towards pods by name."""
    rules = [
        {
            "scope": {"operator": "AlwaysTrue"},
            "match": {"key": "pod/name", "operator": "Equals", "values": [pod]},
            "weight": weight,
        }
        for pod, weight in weights.items()
    ]
    return {f"nearfar/{kind}": yaml.safe_dump({owner: rules})}


def near(**weights):
    return hint("affinity", weights)


def far(**weights):
    return hint("anti-affinity", weights)


def placement(**fields):
    return {"nearfar/placement": yaml.safe_dump({"*": fields})}


def term(app, key, **more):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **more}


def make_pod(name, qos, annotations=None, *, namespace="default", app=None, total=Resources(), **info):  # noqa: B008
    labels = {"app": app or name}
    rules = compile_pod(annotations or {}, labels)
    return Pod(f"sandbox-{name}", f"uid-{name}", namespace, name, qos, rules, labels, total, PodInfo(**info))


class Node:
    """Containers are known by id: the pod's name, unless the pod has several."""

    def __init__(self, machine=WIDE, extensions=None, **config):
        self.machine = synthetic_machine(machine) if isinstance(machine, str) else machine
        self.engine = Engine(self.machine, settings(**config), extensions)
        self.rebalancer = Rebalancer(self.engine)
        self.now = 1000.0
        self.notices = []
        self.faults_expected = False
        self.stopped = {}

    def add(self, name, size=None, annotations=None, *, devices=(), **pod):
        qos, resources = size or burstable()
        pod = make_pod(name, qos, annotations, total=resources, **pod)
        return self.create(Container(name, "main", pod, resources, devices=tuple(devices)))

    def create(self, container):
        self.now += 0.001
        try:
            self.engine.create(container, self.now)
            self.engine.start(container.id, self.now)
        finally:
            self._collect()
        return self.cpus(container.id)

    def refusal(self, *arguments, **keywords):
        before = self.assignments()
        try:
            self.add(*arguments, **keywords)
        except Refused as refused:
            assert self.assignments() == before
            return str(refused)
        raise AssertionError("it was not refused")

    def remove(self, *names):
        for name in names:
            self.engine.remove(name)

    def stop(self, name):
        self.stopped[name] = self.engine.state.containers[name].spec
        self.engine.stop(name, self.now)

    def resize(self, name, size):
        self.engine.update(replace(self.engine.state.containers[name].spec, resources=size[1]), self.now)
        self._collect()
        return self.cpus(name)

    def reconfigure(self, machine=None, **config):
        self.machine = synthetic_machine(machine) if machine else self.machine
        self.engine.reconfigure(
            self.machine, settings(**config) if config else self.engine.settings, self.now
        )
        self._collect()

    def restart(self, with_record=True):
        """Start a new engine from what the cgroups, and perhaps the record, would show."""
        old, memos = self.engine, self.engine.memos() if with_record else {}
        found = [
            Found(old.state.containers[x].spec, a.cpus or 0, a.mems or 0, memos.get(x))
            for x, a in self.assignments().items()
        ]
        self.engine = Engine(self.machine, old.settings)
        self.rebalancer = Rebalancer(self.engine)
        self.engine.synchronize(found, self.now)
        self._collect()

    def settle(self, seconds=0.0):
        """Run the rebalancer for this long, and return the moves that it made."""
        known = len(self.notices)
        self.rebalancer.settle(self.now, until=self.now + seconds, most_steps=3000)
        self.now += seconds
        self.rebalancer.settle(self.now, until=self.now, most_steps=3000)
        assert not self.rebalancer.step(self.now), "the rebalancer never comes to rest"
        self._collect()
        return [notice for notice in self.notices[known:] if notice.kind is NoticeKind.MOVED]

    def _collect(self):
        notices = self.engine.take_notices()
        self.notices += notices
        assert self.faults_expected or not [x.reason for x in notices if x.kind is NoticeKind.FAULT]

    def assignments(self):
        return {name: self.engine.assignment(name) for name in self.engine.ids()}

    def cpus(self, name):
        return set(members(self.engine.assignment(name).cpus or 0))

    def exclusive(self, name):
        return set(members(self.engine.assignment(name).exclusive))

    def mems(self, name):
        return set(members(self.engine.assignment(name).mems or 0))

    def local_mems(self, name):
        return cpus(self.report(name).local_mems)

    def zones(self, name, level="numa"):
        own = self.engine.assignment(name).cpus
        return {zone.index for zone in self.machine.zones[Level(level)] if zone.cpus & own}

    def report(self, name):
        return next(container for container in self.engine.report().containers if container.id == name)

    def warnings(self, name):
        return " | ".join(self.report(name).warnings)

    def said(self, kind):
        return [notice for notice in self.notices if notice.kind == kind]
