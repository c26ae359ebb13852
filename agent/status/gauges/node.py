"""The agent's state, its placements and the zones. No label takes its value from a pod."""

import collections
from collections.abc import Iterator

from prometheus_client.metrics_core import Metric

from agent.engine.report import Amounts
from agent.status.gauges.family import Values, gauge, gauges
from agent.status.source import AgentState, Status
from agent.text import shortened
from topology.cpuset import parse_list

MODES = ("exclusive", "mixed", "shared", "reserved", "preserved", "waiting")


def observes(agent: AgentState) -> bool:
    return agent.observes


def agent_gauges(agent: AgentState) -> Iterator[Metric]:
    identity: Values = {(agent.version, shortened(agent.runtime), agent.apply): 1}
    yield gauges("info", "Versions, and the apply mode in force.", ["version", "runtime", "apply"], identity)
    yield gauge("ready", "1 while the agent is synchronized with the runtime.", agent.ready)
    yield gauge("connected", "1 while the agent is connected to the runtime.", agent.connected)
    yield gauge("observing", "1 while the agent's decisions are reported, but not applied.", observes(agent))
    yield gauge("released", "1 while the node is released, so that nothing is placed.", agent.released)
    yield gauge("config_rejected", "1 while the configuration cannot be used.", agent.config_rejected)
    yield gauge(
        "leftover_pins", "Containers still pinned by an agent that places nothing.", agent.leftover_pins
    )


def placement_gauges(status: Status) -> Iterator[Metric]:
    modes = collections.Counter(container.mode for container in status.containers)
    unmet = collections.Counter(
        rule.hard for container in status.containers for rule in container.rules if not rule.met
    )
    yield gauges("containers", "Containers placed now.", ["mode"], {(mode,): modes[mode] for mode in MODES})
    yield gauge("refused_containers", "Containers whose last creation was refused.", len(status.refused))
    yield gauge("rule_weight", "The weight of all preferred rules.", status.weight_total)
    yield gauge("rule_weight_met", "The weight of the preferred rules that are met.", status.weight_met)
    yield gauges(
        "unmet_rules",
        "Rules that are not met.",
        ["strength"],
        {("required",): unmet[True], ("preferred",): unmet[False]},
    )


def zone_gauges(status: Status) -> Iterator[Metric]:
    cpus: Values = {}
    memory: Values = {}
    for zone in status.zones:
        for amount in Amounts.__struct_fields__:
            cpus[zone.name, amount] = getattr(zone.cpu, amount) / 1000
            if zone.memory:
                memory[zone.name, amount] = getattr(zone.memory, amount)
    yield gauges("zone_cpus", "CPUs of a zone.", ["zone", "amount"], cpus)
    yield gauges("zone_memory_bytes", "Memory of a zone.", ["zone", "amount"], memory)
    yield gauges(
        "zone_free_cpus",
        "CPUs of a zone that are neither exclusive, parked nor reserved.",
        ["zone"],
        {(zone.name,): parse_list(zone.free).bit_count() for zone in status.zones},
    )
