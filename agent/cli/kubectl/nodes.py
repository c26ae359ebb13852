"""`kubectl nearfar nodes`."""

import click

from agent.cli import options
from agent.cli.kubectl.client import Kubectl, connection_options
from agent.cli.kubectl.reading import NO_OBJECT, NO_OBJECT_CAUSES, ClusterReading, read_nodes
from agent.cli.output import print_json
from agent.cli.views.nodes import NodeRow, nodes_lines
from agent.cli.views.page import Screen
from agent.scheduler.node_fit.nodes import NodeFacts


@click.command("nodes")
@options.node_selector
@options.as_json
@options.everything
@connection_options
def command(selector: str | None, as_json: bool, everything: bool) -> None:
    """Show each node's room, unmet rules and refusals."""
    kubectl = Kubectl()
    reading = ClusterReading.of_all(kubectl)
    nodes = read_nodes(kubectl, selector)
    reading.add_agents([node.name for node in nodes])
    rows = [_row(reading, node) for node in nodes]
    if as_json:
        print_json({"nodes": rows})
    else:
        screen = Screen()
        screen.show(nodes_lines(rows, screen.page(everything)))


def _row(reading: ClusterReading, node: NodeFacts) -> NodeRow:
    placement, away = reading.placements.get(node.name), reading.why_away(node.name)
    if placement is None or not reading.is_readable(node.name):
        return NodeRow(node.name, None, f"{away}: {NO_OBJECT_CAUSES}" if away == NO_OBJECT else away)
    # The pods of a node that is cut off keep their last status for a while.
    away = away or ("" if node.is_ready else "the node is not ready")
    return NodeRow(
        node.name, placement.summary, away, placement.agent.version, node.is_cordoned, placement.problems
    )
