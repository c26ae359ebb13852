"""The transportation problem, for the few devices and NUMA nodes of one machine."""

from collections.abc import Sequence
from itertools import cycle, permutations

_EFFORT = 12_000

Table = Sequence[Sequence[int]]
"""A row for each demand, and a column for each supply."""


def transport(costs: Table, demands: Sequence[int], supplies: Sequence[int]) -> list[list[int]]:
    """Return how much each demand takes from each supply, at the least cost. The supplies must be enough."""
    flow = [[0] * len(supplies) for _ in demands]
    left = list(supplies)
    for row, wanted in enumerate(demands):
        while wanted:
            path = _cheapest_path(costs, flow, left, row)
            # Each row on the path takes from its column, and gives up as much of the column before.
            given_up = [(taker, path[step][1]) for step, (taker, _) in enumerate(path[1:])]
            amount = min(wanted, left[path[-1][1]], *(flow[x][y] for x, y in given_up))
            for x, y in path:
                flow[x][y] += amount
            for x, y in given_up:
                flow[x][y] -= amount
            left[path[-1][1]] -= amount
            wanted -= amount
    return flow


def _cheapest_path(costs: Table, flow: Table, left: Sequence[int], start: int) -> list[tuple[int, int]]:
    least = min(costs[start])
    for column, cost in enumerate(costs[start]):
        if cost == least and left[column]:
            return [(start, column)]
    best = {column: (cost, [(start, column)]) for column, cost in enumerate(costs[start])}
    queue = [column for column in best if not left[column]]
    for column in queue:
        spent, path = best[column]
        for row in (row for row in range(len(flow)) if flow[row][column]):
            for other, cost in enumerate(costs[row]):
                if (total := spent - costs[row][column] + cost) < best[other][0]:
                    best[other] = total, [*path, (row, other)]
                    if not left[other]:
                        queue.append(other)
    return min((best[column] for column in best if left[column]), key=lambda x: x[0])[1]


def cost_of_each(costs: Table, shares: Sequence[int], counts: Sequence[int]) -> list[int]:
    """Divide some items among the rows in proportion to `shares`, and return what each row's part costs.

    The costs are multiplied by the sum of the shares, so that they are whole numbers.
    """
    used = [column for column, count in enumerate(counts) if count]
    table = [[row[column] for column in used] for row in costs]
    items, parts = sum(counts), sum(shares)
    flow = transport(table, [share * items for share in shares], [counts[x] * parts for x in used])
    return [sum(a * b for a, b in zip(x, y, strict=True)) for x, y in zip(table, flow, strict=True)]


def cheapest_counts(costs: Table, shares: Sequence[int], available: Sequence[int], items: int) -> list[int]:
    """Choose how many items to take from each column, for the least sum of `cost_of_each`."""
    parts = sum(shares)
    flow = transport(costs, [share * items for share in shares], [count * parts for count in available])
    exact = [sum(column) for column in zip(*flow, strict=True)]
    counts = [amount // parts for amount in exact]
    uneven = sorted(
        (x for x, amount in enumerate(exact) if amount % parts), key=lambda x: -(exact[x] % parts)
    )
    for column in uneven[: items - sum(counts)]:
        counts[column] += 1
    return _improved(costs, shares, available, counts, uneven) if uneven else counts


def _improved(
    costs: Table, shares: Sequence[int], available: Sequence[int], counts: list[int], uneven: list[int]
) -> list[int]:
    """An item cannot be divided, so try moving those of the rounded columns, until no move helps."""
    columns = [x for x, count in enumerate(available) if count]
    moves = sorted(permutations(columns, 2), key=lambda pair: -sum(x in uneven for x in pair))
    moves = [pair for pair in moves if pair[0] in uneven or pair[1] in uneven]
    least, failures, tries = sum(cost_of_each(costs, shares, counts)), 0, _EFFORT // len(costs) ** 3 + 1
    for giver, taker in cycle(moves):
        if not tries or failures == len(moves):
            break
        failures += 1
        if counts[giver] and counts[taker] < available[taker]:
            tries -= 1
            tried = [count - (x == giver) + (x == taker) for x, count in enumerate(counts)]
            if (cost := sum(cost_of_each(costs, shares, tried))) < least:
                counts, least, failures = tried, cost, 0
    return counts
