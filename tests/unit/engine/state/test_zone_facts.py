"""What is kept of a zone between events must be what a fresh look would find."""

import random
from contextlib import suppress

import pytest

from agent.engine.outcomes import Refused
from agent.engine.state.zone_load import ZoneViews
from tests.support.node import Node, burstable, guaranteed, placement

GIB = 1 << 30


@pytest.mark.parametrize("seed", range(8))
def test_kept_facts_are_never_stale(seed):
    rng, node = random.Random(seed), Node("sockets=2,nodes=2,cores=4,threads=2,memory=4Gi")
    node.add("witness")
    for number in range(60):
        if rng.random() < 0.4 and (others := node.engine.ids()[1:]):
            node.remove(rng.choice(others))
        elif rng.random() < 0.2:
            node.engine.observe_memory({rng.randrange(4): rng.randrange(4 * GIB)}, 0, node.now)
        else:
            # Memory beyond one node is charged to a zone in which the container has no CPU.
            size = rng.choice([guaranteed(2, 6 * GIB), guaranteed(1.5), burstable(0.5, memory=GIB)])
            with suppress(Refused):
                node.add(f"c{number}", size, rng.choice([{}, placement(within="numa")]))
        kept = node.engine.state
        fresh = kept.copy(kept.lasting)
        for zone in kept.layout.near.domains:
            assert len({ZoneViews(x, x.containers["witness"]).facts(zone) for x in (kept, fresh)}) == 1
