"""Play the workloads of real nodes to each machine, and judge every arrival."""

from itertools import product

from tests.benchmarks.quality.playback import play
from tests.benchmarks.quality.table import Tables
from tests.benchmarks.quality.workloads import MIXES, Site

ARRIVALS = 40


def describe(placed):
    container = placed.container
    rules = [
        str(rule) if each is container else f"{each.name} {rule}"
        for each in placed.pod.containers
        for rule in each.rules
    ]
    return ", ".join([f"{container.id} asked {container.cpus}, devices on {list(container.devices)}", *rules])


async def report(name, measure, players, machines, seeds, show_miss):
    """`measure` has a Judge for one run, and the Score that it keeps, which is a dataclass of shares."""
    machines = [each for each in machines if len(each.nodes) > 1]
    tables = Tables(players, machines, measure.Score)
    for player, machine, seed in product(players, machines, seeds):
        if not player.takes(machine):
            continue
        site, mix = Site(machine, seed), list(MIXES)[seed % len(MIXES)]
        judge = measure.Judge(site.hardware)
        async with player.node(site.hardware) as node:
            async for placed in play(node, site.events(MIXES[mix], ARRIVALS)):
                for miss in judge.misses(placed):
                    show_miss(f"{player.name}, {machine.name}, seed {seed} ({mix}): {miss}")
        for score in tables.scores(player, machine):
            for field, share in vars(judge.score).items():
                getattr(score, field).add(share.hits, share.total)
    tables.show(name, seeds)
