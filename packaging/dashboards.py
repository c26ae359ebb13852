"""The Grafana dashboards for the fleet and for one node. `make packaging` writes them into the chart."""

from collections.abc import Callable

from grafana import Json, choice, dashboard, graph, stat, table

NODE_UID = "nearfar-node"
TO_NODE = f"/d/{NODE_UID}?var-node=${{__value.raw}}&${{datasource:queryparam}}&${{__url_time_range}}"
WHO = "namespace, pod, container"
NEIGHBOUR = "neighbour_namespace, neighbour_pod, neighbour_container"
ONE_CONTAINER = "{{namespace}}/{{pod}}/{{container}}"
OPT_IN = " Needs metrics.perContainer in the agent's configuration."
RATIO = "percentunit"
MAX, MEAN, SUM = (f'statistic="{name}"' for name in ("max", "mean", "sum"))

WAIT = "The share of time in which a container was ready, but another had the CPU."
QUEUED = "The share of time in which a container's threads waited for each other, as on too few CPUs."
LOST = "The share of time in which a container had work that did not run: waiting, throttled or queued."
THROTTLED = "The share of time in which a container's own CPU limit stopped it."
REMOTE = "The share of a container's pages that are not on its CPUs' NUMA nodes."
FOREIGN = "The share of a container's exclusive CPUs that other work used."

Select = Callable[..., str]
"""Takes a metric's name without the prefix, and matchers. Returns the selector for one dashboard's nodes."""


def _selecting(*always: str) -> Select:
    def select(name: str, *matchers: str) -> str:
        inside = ", ".join((*always, *matchers))
        return f"nearfar_{name}{{{inside}}}" if inside else f"nearfar_{name}"

    return select


def _rate(selector: str) -> str:
    return f"rate({selector}[$__rate_interval])"


def _unless_pinned(of: Select, selector: str) -> str:
    """An agent can observe over pins that an earlier one left. Older agents have no gauge for that."""
    return f"{selector} unless on (instance) {of('leftover_pins')} > 0"


def _leftover_pins(of: Select) -> Json:
    return stat(
        "Leftover pins",
        "Containers that are still pinned, although their agent only observes. `apply: release` unpins them.",
        f"sum({of('leftover_pins')} or on (instance) 0 * {of('ready')})",
        should_be_zero=True,
    )


def _with_and_without_pins(of: Select) -> Json:
    """Pinning turns one kind of loss into another, and one QoS class pays for another's gain."""
    agents = {
        "not pinned": _unless_pinned(of, of("info", 'apply=~"observe|release"')),
        "leftover pins": f"{of('info')} and on (instance) {of('leftover_pins')} > 0",
        "pinned": of("info"),
    }
    # The first that has a node names it.
    pins = " or on (instance) ".join(
        f'label_replace({query}, "pins", "{name}", "", "")' for name, query in agents.items()
    )
    worst = f"max by (instance, qos) ({of('measured_cpu_lost_ratio', MAX)})"
    query = f"avg by (qos, pins) ({worst} * on (instance) group_left (pins) max by (instance, pins) ({pins}))"
    return graph(
        "Time lost, with and without pinning",
        f"{LOST} Each node's worst container of each QoS class, as the mean of the nodes.",
        {"{{qos}}, {{pins}}": query},
        RATIO,
    )


def _placement_stats(of: Select) -> list[Json]:
    return [
        stat("Containers", "Placed now.", f"sum({of('containers')})"),
        stat(
            "Refused",
            "Containers that a hard rule keeps from starting.",
            f"sum({of('refused_containers')})",
            should_be_zero=True,
        ),
        stat(
            "Required rules broken",
            "By running containers.",
            "sum({})".format(of("unmet_rules", 'strength="required"')),
            should_be_zero=True,
        ),
        stat(
            "Rule weight met",
            "Of all preferred rules.",
            f"sum({of('rule_weight_met')}) / (sum({of('rule_weight')}) > 0)",
            RATIO,
        ),
    ]


def _experience(of: Select) -> list[list[Json]]:
    def by_mode(title: str, about: str, name: str) -> Json:
        means, counts = of(f"measured_{name}", MEAN), of("measured_containers")
        total = f"sum by (mode) ({means} * ignoring (statistic) {counts})"
        queries = {
            "{{mode}}, mean": f"{total} / sum by (mode) ({counts} and ignoring (statistic) {means})",
            "{{mode}}, worst": f"max by (mode) ({of(f'measured_{name}', MAX)})",
        }
        return graph(title, about, queries, RATIO)

    def total(title: str, about: str, name: str) -> Json:
        return graph(title, about, {"{{mode}}": f"sum by (mode) ({of(f'measured_{name}', SUM)})"})

    causes = graph(
        "Containers held back, by cause",
        "Their quota, too few CPUs, neighbours, the host's processes, their own threads, or remote memory.",
        {"{{cause}}": f"sum by (cause) ({of('affected_containers')})"},
    )
    return [
        [
            causes,
            by_mode("Time lost", LOST, "cpu_lost_ratio"),
            total("CPUs used", "By the containers of each mode.", "cpu_use"),
        ],
        [
            by_mode("Waiting for a CPU", WAIT, "cpu_wait_ratio"),
            by_mode("Throttled", THROTTLED, "throttled_ratio"),
            by_mode("Queued behind its own threads", QUEUED, "cpu_queued_ratio"),
        ],
        [
            by_mode("Remote memory", REMOTE, "remote_memory_ratio"),
            by_mode("Other work on exclusive CPUs", FOREIGN, "foreign_cpu_ratio"),
            total("Interrupts on exclusive CPUs", "Device interrupts a second.", "interrupts_per_second"),
        ],
    ]


def _troubled_containers(of: Select, where: str, link: str = "") -> list[Json]:
    return [
        table(
            "Waiting, and the busiest neighbour",
            "Containers that wait for their neighbours." + OPT_IN,
            f"topk(20, max by ({where}, {NEIGHBOUR}) ({of('container_cpu_wait_ratio')} "
            f"+ on (instance, {WHO}) group_right () 0 * {of('container_neighbour_cpu_use')}))",
            "waits",
            RATIO,
            link,
        ),
        table(
            "Unmet rules",
            "`nearfar explain` gives the rules and the reasons." + OPT_IN,
            f"topk(50, max by ({where}, strength) ({of('container_unmet_rules')} > 0))",
            "rules",
            node_link=link,
        ),
        table(
            "Refused containers",
            "The pod's Events give the reason." + OPT_IN,
            f"topk(50, max by ({where}) ({of('container_refused')}))",
            "",
            node_link=link,
        ),
    ]


def _activity(of: Select) -> list[Json]:
    def a_minute(name: str, by: str = "") -> str:
        return f"60 * sum by ({by}) ({_rate(of(f'{name}_total'))})"

    decisions = {name: a_minute(name) for name in ("placements", "refusals", "promotions")}
    decisions["preemptions: {{outcome}}"] = a_minute("preemptions", "outcome")
    decisions["moves: {{strategy}}"] = a_minute("moves", "strategy")
    problems = ("faults", "write_failures", "drift_repairs", "late_starts", "bad_annotations")
    return [
        graph("Containers by mode", "Placed now.", {"{{mode}}": f"sum by (mode) ({of('containers')})"}),
        graph("Decisions a minute", "What the agent did with containers.", decisions),
        graph(
            "Problems a minute",
            "The agent's log has the details.",
            {name.replace("_", " "): a_minute(name) for name in problems},
        ),
    ]


def _agent(of: Select) -> list[Json]:
    ours = f"and on (job, instance) {of('info')}"
    buckets = _rate(of("reply_seconds_bucket"))
    return [
        graph(
            "Replies to the runtime, 99th percentile",
            "Every container start waits for these. The runtime drops a plugin that takes 2 s.",
            {"{{method}}": f"histogram_quantile(0.99, sum by (method, le) ({buckets})) > 0"},
            "s",
        ),
        graph(
            "The agent's CPU use",
            "In CPUs.",
            {"highest": f"max({_rate('process_cpu_seconds_total')} {ours})"},
        ),
        graph(
            "The agent's memory",
            "Resident.",
            {"highest": f"max(process_resident_memory_bytes {ours})"},
            "bytes",
        ),
    ]


def fleet() -> str:
    of = _selecting()
    machine = 'zone="machine"'

    def nodes(title: str, about: str, query: str, value: str, unit: str = RATIO) -> Json:
        return table(title, about, f"topk(20, max by (instance) ({query}))", value, unit, TO_NODE)

    def capacity(title: str, name: str, unit: str) -> Json:
        about = "Stranded capacity is on a NUMA node whose other resource is used up."
        return graph(title, about, {"{{amount}}": f"sum by (amount) ({of(name, machine)})"}, unit)

    agents = [
        stat("Agents ready", "Synchronized with their runtime.", "sum(nearfar_ready)"),
        stat(
            "Agents down or not ready",
            "Their nodes start containers unpinned.",
            'sum(1 - (nearfar_ready or on (job, instance) up{job="nearfar"}))',
            should_be_zero=True,
        ),
        stat(
            "Only observing",
            "These agents change nothing, and have left nothing pinned.",
            f"sum({_unless_pinned(of, of('observing'))})",
        ),
        _leftover_pins(of),
        stat(
            "Configuration rejected",
            "Agents that cannot use their configuration.",
            "sum(nearfar_config_rejected)",
            should_be_zero=True,
        ),
    ]
    worst_loss = of("measured_cpu_lost_ratio", MAX, 'qos!="BestEffort"')
    worst_nodes = [
        _with_and_without_pins(of),
        nodes("Most time lost", f"{LOST} BestEffort containers are left out.", worst_loss, "loses"),
        nodes(
            "Most rule weight unmet",
            "Of each node's preferred rules.",
            "1 - nearfar_rule_weight_met / (nearfar_rule_weight > 0)",
            "unmet",
        ),
    ]
    waiting, *rules = _troubled_containers(of, f"instance, {WHO}", TO_NODE)
    sections = {
        "Now": [agents, _placement_stats(of)],
        "Nodes": [worst_nodes],
        "What containers experience": _experience(of),
        "Containers": [[waiting], rules],
        "Placement": [
            _activity(of),
            [capacity("CPUs", "zone_cpus", "short"), capacity("Memory", "zone_memory_bytes", "bytes")],
        ],
        "The agents": [_agent(of)],
    }
    return dashboard("nearfar-fleet", "nearfar / Fleet", sections)


def node() -> str:
    of = _selecting('instance="$node"')
    numa, available = 'zone=~"numa/.*"', 'amount="available"'

    def worst(title: str, about: str, name: str, unit: str = RATIO) -> Json:
        query = f"topk(10, {of(f'container_{name}')})"
        return graph(title, f"{about} The ten highest at each moment.{OPT_IN}", {ONE_CONTAINER: query}, unit)

    state = [
        stat("Ready", "Synchronized with the runtime.", of("ready"), "bool_yes_no"),
        stat("Only observing", "Then placements say what it would do.", of("observing"), "bool_yes_no"),
        _leftover_pins(of),
        stat("Released", "Then nothing is pinned.", of("released"), "bool_yes_no", should_be_zero=True),
        stat(
            "Containers left out",
            "They have no series of their own, because of metrics.maxContainers." + OPT_IN,
            of("left_out_containers"),
        ),
    ]
    waiting, *rules = _troubled_containers(of, WHO)
    placed = table(
        "Placements",
        "Each container's mode, its home zone, and how many CPUs it may run on." + OPT_IN,
        f"max by ({WHO}, mode, qos, home) ({of('container_info')} "
        f"* on (instance, {WHO}) group_left () {of('container_cpus')})",
        "CPUs",
    )
    zones = [
        graph(
            "CPUs available",
            "In each NUMA node, less requests.",
            {"{{zone}}": of("zone_cpus", numa, available)},
        ),
        graph(
            "CPUs that nobody holds",
            "In each NUMA node: not exclusive, parked or reserved.",
            {"{{zone}}": of("zone_free_cpus", numa)},
        ),
        graph(
            "Memory available",
            "In each NUMA node, less what containers claim.",
            {"{{zone}}": of("zone_memory_bytes", numa, available)},
            "bytes",
        ),
    ]
    sections = {
        "Now": [state, _placement_stats(of)],
        "What containers experience": _experience(of),
        "Containers": [
            [
                worst("Most time lost", LOST, "cpu_lost_ratio"),
                worst("Busiest", "CPUs used.", "cpu_use", "short"),
            ],
            [
                worst("Longest wait", WAIT, "cpu_wait_ratio"),
                worst("Most throttled", THROTTLED, "throttled_ratio"),
                worst("Most queued", QUEUED, "cpu_queued_ratio"),
            ],
            [
                worst("Most remote memory", REMOTE, "remote_memory_ratio"),
                worst("Most other work", FOREIGN, "foreign_cpu_ratio"),
                worst(
                    "Most interrupts", "A second, on its exclusive CPUs.", "interrupts_per_second", "short"
                ),
            ],
            [waiting],
            rules,
            [placed],
        ],
        "Placement": [_activity(of), zones],
        "The agent": [_agent(of)],
    }
    return dashboard(
        NODE_UID, "nearfar / Node", sections, choice("node", "Node", "label_values(nearfar_info, instance)")
    )
