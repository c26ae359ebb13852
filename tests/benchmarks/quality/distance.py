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
    program = new_program()
    given = {node: program.addIntegral(0, most) for node, most in free.items()}
    cost = minimize(program, add_transport(program, hardware, given, count, devices))
    cpus = {node: number for node, each in given.items() if (number := round(program.val(each)))}
    return Nearest(Distance(*divmod(cost, _scale(count, devices))), cpus)


def add_transport(program, hardware, given, count, devices):
    """Carry the CPUs that each node gives to the devices, and return the cost of that."""
    owed, scale = Counter(devices), _scale(count, devices)
    flows = {(node, target): program.addVariable(0) for node in given for target in owed}
    for node, cpus in given.items():
        program.addConstr(sum(flows[node, target] for target in owed) == len(devices) * cpus)
    for target, number in owed.items():
        program.addConstr(sum(flows[node, target] for node in given) == count * number)
    return sum(
        (hardware.distance(*pair) * scale + (not hardware.share_socket(*pair))) * flow
        for pair, flow in flows.items()
    )


def _scale(count, devices):
    """One step of the kernel's distance outweighs all crossings of sockets."""
    return count * len(devices) + 1


def distance_of(hardware, cpus, devices):
    """The distance of these CPUs, a number for each node."""
    return nearest(hardware, cpus, sum(cpus.values()), devices).distance


def fits_locally(free, count, devices):
    """Whether each device's own node has its share free."""
    return all(free.get(node, 0) * len(devices) >= count * n for node, n in Counter(devices).items())
