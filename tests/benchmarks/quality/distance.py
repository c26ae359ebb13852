"""A container's distance to its devices, and the least that some free CPUs allow.

A container of N CPUs with k devices owes each device N/k CPUs. Its distance is the cost of the cheapest
transport of its CPUs to the devices' nodes. Amounts are in k-ths of a CPU, so that they are whole.
"""

from collections import Counter
from typing import NamedTuple

from tests.benchmarks.quality.solver import minimize, new_program


class Distance(NamedTuple):
    """Sums over the k-ths of a CPU. The second only breaks ties."""

    kernel: int
    across_sockets: int


class Nearest(NamedTuple):
    distance: Distance
    cpus: dict[int, int]
    """How many each node gives."""


def nearest(hardware, free, count, devices):
    """The best choice of `count` CPUs from `free`, a number for each node; None if there are too few."""
    if sum(free.values()) < count:
        return None
    parts, owed = len(devices), Counter(devices)
    scale = count * parts + 1
    program = new_program()
    given = {node: program.addIntegral(0, most) for node, most in free.items()}
    flows = {(node, target): program.addVariable(0) for node in free for target in owed}
    for node in free:
        program.addConstr(sum(flows[node, target] for target in owed) == parts * given[node])
    for target, number in owed.items():
        program.addConstr(sum(flows[node, target] for node in free) == count * number)
    cost = sum(
        (hardware.distance(*pair) * scale + (not hardware.share_socket(*pair))) * flow
        for pair, flow in flows.items()
    )
    least = Distance(*divmod(minimize(program, cost), scale))
    return Nearest(least, {node: n for node, each in given.items() if (n := round(program.val(each)))})


def distance_of(hardware, cpus, devices):
    """The distance of these CPUs, a number for each node."""
    return nearest(hardware, cpus, sum(cpus.values()), devices).distance


def fits_locally(free, count, devices):
    """Whether each device's own node has its share free."""
    return all(free.get(node, 0) * len(devices) >= count * n for node, n in Counter(devices).items())
