"""The rule weight met once a node has settled, against the most that any placement could meet."""

from dataclasses import replace

from tests.benchmarks.quality.machines import Hardware
from tests.benchmarks.quality.model import Arrival, Departure, Rule
from tests.benchmarks.quality.playback import has_its_cpus, play
from tests.benchmarks.quality.table import Share, Tables
from tests.benchmarks.quality.weight import domains_used, is_met, optimum, ties_among
from tests.benchmarks.quality.workloads import Site

MIX = {"database": 2, "worker": 4, "service": 3}
ARRIVALS = 30
IMMOVABLE_SHARE = 0.5
GROUP_SIZES = (2, 5)
DAY = 86_400


def generate(hardware, seed):
    """Return the machine, the events, and the containers that are left at the end."""
    # A single CPU would come from the isolated ones, which the optimum does not model.
    site = Site(Hardware(hardware.name, replace(hardware.machine, isolated=0)), seed)
    events = list(site.events(MIX, ARRIVALS))
    gone = [event.pod for event in events if isinstance(event, Departure)]
    left = [event.pod for event in events if isinstance(event, Arrival) and event.pod not in gone]
    for pod in left + gone:
        pod.main.movable = site.rng.random() >= IMMOVABLE_SHARE
    _tie(site.rng, [pod.main for pod in left])
    for pod in gone:
        # While it runs, it draws or pushes a container that outlasts it.
        pod.main.rules.append(_rule(site.rng, site.rng.choice(left).main, site.rng.random() < 0.5))
    return site.hardware, events, [each for pod in left for each in pod.containers]


def _tie(rng, containers):
    """Groups that want to be together whether they fit or not, and enemies inside and outside them."""
    rest = rng.sample(containers, len(containers))
    while rest:
        size = rng.randint(*GROUP_SIZES)
        group, rest = rest[:size], rest[size:]
        for index, member in enumerate(group[1:], 1):
            owner, target = rng.sample([member, rng.choice(group[:index])], 2)
            owner.rules.append(_rule(rng, target, near=True))
        for owner in group:
            others = [each for each in rng.choice([group, containers]) if each is not owner]
            others = [each for each in others if not _are_tied(owner, each)]
            if others and rng.random() < 0.5:
                owner.rules.append(_rule(rng, rng.choice(others), near=False))


def _rule(rng, target, near):
    return Rule(target.id, rng.randint(1, 100), near)


def _are_tied(one, other):
    return any(rule.target == b.id for a, b in ((one, other), (other, one)) for rule in a.rules)


class Score:
    def __init__(self):
        self.possible, self.reached, self.reached_if_free = Share(), Share(), Share()
        self.ratios = []

    def add(self, met, best, best_if_free, total):
        # Crowding a domain with sharers can beat the optimum, and must not make up for another run.
        met = min(met, best)
        self.possible.add(best, total)
        self.reached.add(met, best)
        self.reached_if_free.add(min(met, best_if_free), best_if_free)
        self.ratios.append(met / best if best else 1)

    def cells(self):
        return {
            "runs": len(self.ratios),
            "optimum": self.possible,
            "met of optimum": self.reached,
            "worst": f"{min(self.ratios):.2%}",
            "if all could move": self.reached_if_free,
        }


async def settle(player, hardware, events, containers):
    async with player.node(hardware) as node:
        async for _ in play(node, events):
            pass
        node.wait(DAY)
        return {each: node.cpuset(each) for each in containers}


def immovable(cpusets):
    fixed = (each for each in cpusets if each.exclusive and not each.movable)
    return {each: cpusets[each].cpus for each in fixed if has_its_cpus(each, cpusets)}


def describe_miss(hardware, cpusets, domains, best):
    lines = []
    for each in (each for each in cpusets if each in best.domains or each.exclusive):
        kind = "shared" if not each.exclusive else "exclusive" if each.movable else "immovable"
        cpus = cpusets[each].cpus
        got = {index: (own & cpus).bit_count() for index, own in hardware.domains.items() if own & cpus}
        lines.append(f"{each.id} {each.milli}m {kind}: got {got}, best {best.domains.get(each, 'anywhere')}")
    for tie in ties_among(cpusets):
        got, could = ("met" if is_met(hardware, tie, x) else "unmet" for x in (domains, best.domains))
        word = "near" if tie.near else "far from"
        mark = "" if got == could else f", but {could} at best"
        lines.append(f"{tie.smaller.id} {word} {tie.larger.id} by {tie.weight}: {got}{mark}")
    return "".join(f"\n    {line}" for line in lines)


async def report(players, machines, seeds, show_miss):
    tables = Tables(players, machines, Score)
    for machine in machines:
        for seed in seeds:
            hardware, events, containers = generate(machine, seed)
            ties = ties_among(containers)
            best_if_free = optimum(hardware, containers, {}).weight
            for player in (player for player in players if player.takes(machine)):
                cpusets = await settle(player, hardware, events, containers)
                domains = domains_used(hardware, cpusets)
                met = sum(tie.weight for tie in ties if is_met(hardware, tie, domains))
                best = optimum(hardware, containers, immovable(cpusets))
                for score in tables.scores(player, machine):
                    score.add(met, best.weight, best_if_free, sum(tie.weight for tie in ties))
                if met != best.weight:
                    details = describe_miss(hardware, cpusets, domains, best)
                    show_miss(f"{player.name}, {machine.name}, seed {seed}: {met} of {best.weight}{details}")
    tables.show("rules", seeds)
