"""Which memory nodes a container is near, and whether it is bound to them."""

from agent.cli.views import words
from agent.engine.report import ContainerReport
from topology.cpuset import NodeSet, parse_list
from topology.machine import Machine


def local_mems(container: ContainerReport) -> NodeSet:
    """An older agent sends only `mems`."""
    return parse_list(container.local_mems or container.mems)


def is_bound(container: ContainerReport, machine: Machine) -> bool:
    """Its cpuset leaves out some node of a kind of memory that it uses."""
    allowed = parse_list(container.mems)
    nodes = [node for node in machine.nodes.values() if node.size != 0]
    kinds = {node.kind for node in nodes if allowed >> node.id & 1}
    closed = {node.kind for node in nodes if not allowed >> node.id & 1}
    return bool(kinds & closed)


def memory_words(container: ContainerReport, bound: bool) -> str:
    if not container.mems:
        return "memory left alone"
    local, allowed = map(words.memory_nodes, (local_mems(container), parse_list(container.mems)))
    if not bound:
        return local
    return f"bound to {local}" if allowed == local else f"{local}, bound to {allowed}"
