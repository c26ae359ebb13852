"""Reports and agents made by hand, so that the drawing is tested apart from the engine."""

import asyncio
import random
import threading
from contextlib import contextmanager

from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import (
    Amounts,
    CandidateReport,
    ContainerReport,
    Explanation,
    Report,
    RuleReport,
    ZoneReport,
)
from agent.status.metrics import Metrics
from agent.status.server import StatusServer
from agent.status.source import AgentState, Released, status_of
from topology.cpuset import first, format_list, parse_list, union
from topology.describe import describe
from topology.machine import Level
from topology.synthetic import synthetic_machine

GIB = 1 << 30
SMALL = synthetic_machine("sockets=2,nodes=2,cores=4,threads=2,memory=16Gi")
LARGE = synthetic_machine("sockets=2,nodes=4,l3=2,cores=8,threads=2,memory=64Gi")
READY = AgentState(version="0.1.0", runtime="containerd 2.1.4", connected=True, ready=True)
HOSTILE = '\x1b[2J\x07\x9b\u202e[bold]<script>&"\n'


def container(path, cpus, exclusive="", **fields):
    namespace, pod, name = path.split("/", 2)
    defaults = {
        "id": path,
        "mems": "0-3",
        "local_mems": fields.get("mems", "0"),
        "warnings": (),
        "parked": "",
        "mode": "exclusive" if exclusive else "shared",
        "home": "machine",
        "qos": "Guaranteed",
        "priority": None,
        "cpu_request": 1000,
        "reason": "it fits",
        "rules": (),
    }
    return ContainerReport(namespace, pod, name, cpus=cpus, exclusive=exclusive, **defaults | fields)


def owner(path, cpus, **fields):
    return container(path, cpus, cpus, **fields)


def rule(text, met=True, hard=False, **fields):
    return RuleReport(text, "nearfar/affinity, line 2", hard, 0 if hard else 5, met, **fields)


def notice(kind=NoticeKind.MOVED, **fields):
    defaults = {"reason": "nearer to db", "before": "2-3", "after": "8-9", "strategy": "ruleWeight"}
    return Notice(kind, 86400.0, "shop", "cache", "uid", "redis", **defaults | fields)


def zone(name, cpus, **fields):
    milli = parse_list(cpus).bit_count() * 1000
    defaults = {
        "free": cpus,
        "cpu": Amounts(milli, milli, milli),
        "memory": Amounts(16 * GIB, 16 * GIB, 12 * GIB),
        "containers": 0,
        "labels": {},
        "taints": (),
    }
    return ZoneReport(name, cpus, **defaults | fields)


def status(*containers, machine=SMALL, agent=READY, **fields):
    levels = (Level.MACHINE, Level.SOCKET, Level.NUMA, Level.L3)
    defaults = {
        "refused": (),
        "zones": tuple(zone(z.name, format_list(z.cpus)) for level in levels for z in machine.zones[level]),
        "reserved": format_list(first(machine.cpus, 1)),
        "isolated": format_list(machine.isolated),
        "shared": format_list(machine.cpus & ~union(parse_list(each.exclusive) for each in containers)),
        "weight_met": 0,
        "weight_total": 0,
        "moves": (),
        "warnings": (),
    }
    return status_of(Report(containers, **defaults | fields), describe(machine), agent)


def crowded(machine=LARGE, owners=50, total=500):
    """A busy node with names as long as Deployments make them."""
    chance = random.Random(1)
    cores = chance.sample(machine.zones[Level.CORE][1:], min(owners, len(machine.zones[Level.CORE]) - 1))
    shared = machine.cpus & ~union(core.cpus for core in cores)
    homes = [*machine.zones[Level.NUMA], *machine.zones[Level.MACHINE] * 8]
    containers = [owner(f"trading/pricer-{n}/engine", format_list(core.cpus)) for n, core in enumerate(cores)]
    for number in range(total - len(containers)):
        home = chance.choice(homes)
        rules = (rule("near app=db (numa), weight 5", met=number % 40 > 0),)
        path = f"storefront/checkout-5d9c7b6f4d-{number:05}/nginx"
        containers.append(container(path, format_list(shared & home.cpus), home=home.name, rules=rules))
    return status(*containers, machine=machine)


def explanation(placed, **fields):
    defaults = {
        "container": placed,
        "reason": placed.reason,
        "profile": "spread",
        "candidates": (CandidateReport("numa/0", True, None, {"affinity": 5.0}),),
        "rules": placed.rules,
    }
    return Explanation(placed.namespace, placed.pod, placed.name, **defaults | fields)


class Source:
    """A StatusSource that answers with what the test sets."""

    def __init__(self, current=None):
        self.current = current or status()
        self.moves = []
        self.released = Released(0)
        self.calls = []

    async def prepare_status(self): ...

    def status(self):
        return self.current

    async def rolling_status(self):
        return self.current

    async def give_way(self): ...

    def most_containers_in_metrics(self):
        return 0

    def explain(self, namespace, pod, name):
        found = (c for c in self.current.containers if (c.namespace, c.pod, c.name) == (namespace, pod, name))
        return next(map(explanation, found), None)

    async def rebalance(self, dry_run):
        self.calls.append(("rebalance", dry_run))
        return self.moves

    async def release(self):
        self.calls.append(("release",))
        return self.released

    async def resume(self):
        self.calls.append(("resume",))

    def ready(self):
        return self.current.agent.ready


@contextmanager
def serving(source, path):
    """Run the real status server in a thread."""
    loop = asyncio.new_event_loop()
    server = StatusServer(source, Metrics())
    loop.run_until_complete(server.listen_unix(path))
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield
    finally:
        asyncio.run_coroutine_threadsafe(server.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
