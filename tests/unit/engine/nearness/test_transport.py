import itertools
import random

import pytest

from agent.engine.nearness.transport import cheapest_counts, cost_of_each, transport


def splits(total, most):
    return (x for x in itertools.product(*(range(n + 1) for n in most)) if sum(x) == total)


def least_cost(costs, demands, supplies):
    if not demands:
        return 0
    return min(
        sum(a * b for a, b in zip(costs[0], taken, strict=True))
        + least_cost(costs[1:], demands[1:], [a - b for a, b in zip(supplies, taken, strict=True)])
        for taken in splits(demands[0], supplies)
    )


@pytest.mark.parametrize("seed", range(60))
def test_the_flow_is_as_cheap_as_brute_force_finds(seed):
    rng = random.Random(seed)
    costs = [[rng.choice([0, 2, 6, 22]) for _ in range(4)] for _ in range(3)]
    demands, supplies = [rng.randint(1, 3) for _ in costs], [rng.randint(2, 3) for _ in range(3)] + [3]
    flow = transport(costs, demands, supplies)
    assert [sum(row) for row in flow] == demands
    assert all(
        min(column) >= 0 and sum(column) <= most
        for column, most in zip(zip(*flow, strict=True), supplies, strict=True)
    )
    paid = sum(a * b for x, y in zip(costs, flow, strict=True) for a, b in zip(x, y, strict=True))
    assert paid == least_cost(costs, demands, supplies)


@pytest.mark.parametrize("seed", range(60))
def test_whole_items_are_chosen_as_well_as_by_trying_all(seed):
    rng = random.Random(seed)
    costs = [
        [0 if a == b else 2 if a // 2 == b // 2 else 22 for b in range(4)] for a in rng.sample(range(4), 3)
    ]
    shares, available = [rng.randint(1, 2) for _ in costs], [rng.randint(1, 5) for _ in range(4)]
    items = rng.randint(1, sum(available))
    counts = cheapest_counts(costs, shares, available, items)
    assert tuple(counts) in splits(items, available)
    best = min(sum(cost_of_each(costs, shares, x)) for x in splits(items, available))
    assert sum(cost_of_each(costs, shares, counts)) == best
