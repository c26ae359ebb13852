"""How much rule weight is met, and at what cost in moves, where a hidden placement meets it all."""

import random
from statistics import mean

from agent.config.model import Settings
from agent.engine.engine import Engine
from agent.engine.outcomes import NoticeKind
from agent.rebalancer.rebalancer import Rebalancer
from agent.rules.compile import compile_pod
from agent.workload.model import Container, Pod, Qos, Resources
from tests.benchmarks import quality_workload as workload
from topology.cpuset import members as cpu_numbers
from topology.synthetic import synthetic_machine

SECONDS_BETWEEN_ARRIVALS = 1.0
SECONDS_BETWEEN_REPLACEMENTS = 10.0
REPLACEMENTS = 40
DAY = 86_400


class Run:
    """One node under the default configuration, on a virtual clock."""

    def __init__(self, movable=True):
        self.engine = Engine(synthetic_machine(workload.MACHINE), Settings())
        self.rebalancer = Rebalancer(self.engine)
        self.movable = movable
        self.members = {}
        self.now = 0.0
        self.arrivals = self.moves = 0

    def arrive(self, member):
        milli = member.cpus * 1000
        qos = Qos.GUARANTEED if member.exclusive else Qos.BURSTABLE
        rules = compile_pod(member.annotations(movable=self.movable))
        resources = Resources(milli, milli if member.exclusive else 0, workload.MEMORY, workload.MEMORY)
        uid = f"{member.name}.{self.arrivals}"
        pod = Pod(uid, uid, "default", member.name, qos, rules, member.labels, resources)
        self.engine.create(Container(member.name, workload.CONTAINER, pod, resources), self.now)
        self.members[member.name] = member
        self.arrivals += 1

    def leave(self, member):
        pod = self.engine.state.containers[member.name].spec.pod
        self.engine.remove_pod(pod.id, pod.uid)
        del self.members[member.name]

    def wait(self, seconds):
        self.rebalancer.settle(self.now, until=self.now + seconds)
        self.now += seconds
        self.moves += sum(notice.kind is NoticeKind.MOVED for notice in self.engine.take_notices())

    def share_met(self):
        cpus = {name: set(cpu_numbers(self.engine.assignment(name).cpus)) for name in self.members}
        met, total = workload.weight_met(self.members.values(), cpus)
        return met / total

    def fill(self, seed, rebalancing=True):
        for member in workload.generate(seed):
            self.arrive(member)
            if rebalancing:
                self.wait(SECONDS_BETWEEN_ARRIVALS)
        if rebalancing:
            self.wait(DAY)
        return self


def settled(seed, movable=True):
    run = Run(movable).fill(seed)
    return run.share_met(), run.moves / run.arrivals


def under_churn(seed):
    """Keep replacing a few pods at a time, and sample the weight met just before each replacement."""
    rng = random.Random(-seed)
    run = Run().fill(seed)
    run.arrivals = run.moves = 0
    away, samples = [], []
    for _ in range(REPLACEMENTS):
        leaving = rng.sample(sorted(run.members.values(), key=lambda member: member.name), 2)
        for member in leaving:
            run.leave(member)
        for member in away:
            run.arrive(member)
        away = leaving
        run.wait(SECONDS_BETWEEN_REPLACEMENTS)
        samples.append(run.share_met())
    return mean(samples), run.moves / run.arrivals


def report(seeds):
    cases = (
        ("settled", settled),
        ("settled, exclusive containers immovable", lambda seed: settled(seed, movable=False)),
        ("under churn", under_churn),
        ("no rebalancer", lambda seed: (Run().fill(seed, rebalancing=False).share_met(), 0)),
    )
    print(
        f"{'seeds ' + str(seeds[0]) + ' to ' + str(seeds[-1]):42}{'mean':>8}{'worst':>8}  moves per arrival"
    )
    for name, measure in cases:
        shares, moves = zip(*map(measure, seeds), strict=True)
        print(f"{name:42}{mean(shares):8.2%}{min(shares):8.2%}  {mean(moves):.2f}", flush=True)
