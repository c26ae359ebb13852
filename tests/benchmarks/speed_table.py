"""The speed benchmark's results as a Markdown table, each beside its target."""

import math
from statistics import mean

from tests.benchmarks.synchronize import LIMIT

COLUMNS = ("do-nothing", "nearfar", "peer")


def show(results):
    print(f"\n{results['host']}\n\n| Measure | {' | '.join(COLUMNS)} | Target | |\n{'|---' * 6}|")
    parts = {
        "churn": _churn,
        "synchronize": _synchronize,
        "stalls": _stalls,
        "memory": _memory,
        "idle": _idle,
        "measuring": _measuring,
        "quality": _quality,
    }
    for part, rows in parts.items():
        for label, cells, target, met in rows(results[part]) if part in results else ():
            verdict = {None: "", True: "met", False: "**missed**"}[met]
            print(
                f"| {label} | {' | '.join(cells.get(name, '') for name in COLUMNS)} | {target} | {verdict} |"
            )


def _figure(value):
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def _ratio(label, figures, target):
    """`figures` are by plugin. One that is None took too long to be measured."""
    ratios = {name: value / figures["do-nothing"] for name, value in figures.items() if value is not None}
    cells = {name: f"{ratio:.1f}x" for name, ratio in ratios.items() if name != "do-nothing"}
    return label, cells, f"{target}x", ratios.get("nearfar", math.inf) <= target


def _churn(results):
    def row(label, case, key, target="", met=None, form=_figure):
        return (
            label,
            {name: form(own[case][key]) for name, own in results.items() if case in own},
            target,
            met,
        )

    ours, peers = results["nearfar"]["500"], results.get("peer", {}).get("500")
    median_met = peers and ours["median_ms"] < peers["median_ms"]
    p99_met = ours["p99_ms"] < min(20, peers["p99_ms"] if peers else 20)
    growth = {name: own["500"]["median_ms"] / own["50"]["median_ms"] for name, own in results.items()}
    yield row(
        "A container's total wait, 500 containers: median, ms",
        "500",
        "median_ms",
        "below the peer",
        median_met,
    )
    yield row("The same: p99, ms", "500", "p99_ms", "below the peer, and 20", p99_met)
    for label, key, target in (("median", "median_ms", 1.8), ("p99", "p99_ms", 4)):
        figures = {name: own["500"][key] for name, own in results.items()}
        yield _ratio(f"The {label} against the do-nothing plugin", figures, target)
    yield row("The wait with pauses: median, ms", "paused", "median_ms")
    yield row(
        "The same with pauses: p99, ms", "paused", "p99_ms", "20", results["nearfar"]["paused"]["p99_ms"] < 20
    )
    yield row("The same while status and metrics are read: p99, ms", "watched", "p99_ms")
    yield row("Median with 50 containers, ms", "50", "median_ms")
    cells = {name: f"{ratio:.1f}x" for name, ratio in growth.items()}
    yield "Growth of the median, 50 to 500", cells, "3x", growth["nearfar"] <= 3
    yield row("The plugin's CPU time for each container, ms", "500", "cpu_ms")
    yield row(
        "Updates left to the runtime for each container", "500", "runtime_updates", form="{:.0f}".format
    )
    yield row(
        "Exclusive containers alone on their CPUs at the end", "500", "isolated_share", form="{:.0%}".format
    )
    yield row("Resident with no integration, MB", "500", "resident_mb", form="{:.0f}".format)


def _synchronize(results):
    for size, target in (("1100", 0.5), ("5000", 2)):
        for case, label in (("first_s", "nothing pinned yet"), ("restart_s", "restart")):
            cells = {
                name: f"over {LIMIT}" if own[size][case] is None else f"{own[size][case]:.2f}"
                for name, own in results.items()
                if size in own and (case == "first_s" or own[size]["first_s"] is not None)
            }
            ours = results["nearfar"].get(size, {}).get(case)
            yield (
                f"Synchronize of {int(size):,}, {label}, s",
                cells,
                target,
                ours is not None and ours < target,
            )
    first = {name: own["5000"]["first_s"] for name, own in results.items() if "5000" in own}
    yield _ratio("Synchronize of 5,000, nothing pinned yet, against the do-nothing plugin", first, 3)


def _stalls(results):
    for name, result in results.items():
        slowest = result["slowest_ms"]
        cell = f"{slowest:,.0f} ({result['slowest']})"
        yield f"{name}: the slowest reply, ms of CPU", {"nearfar": cell}, 100, slowest <= 100
        if (left := result.get("left_behind")) is not None:
            yield (
                "Containers that were not where they should be afterwards",
                {"nearfar": str(left)},
                0,
                not left,
            )
        if (drain := result.get("drain_s")) is not None:
            yield "CPU time for the rest of that drain, s", {"nearfar": f"{drain:.1f}"}, "", None
        if (hotplug := result.get("hotplug_ms")) is not None:
            yield (
                "The slowest reply when a CPU of that node goes offline",
                {"nearfar": f"{hotplug:,.0f}"},
                100,
                hotplug <= 100,
            )
        for key, when, target in (("rest_s", "the rollout", 2), ("rest_again_s", "one unrelated pod", 0.1)):
            if (seconds := result.get(key)) is not None:
                cell = "no rest" if math.isinf(seconds) else f"{seconds:.2f}"
                yield (
                    f"CPU time to come to rest after {when}, s",
                    {"nearfar": cell},
                    target,
                    seconds <= target,
                )


def _memory(result):
    samples = result["samples"]
    tenth = max(len(samples) // 10, 1)
    early, late = (mean(size for _, size in part) for part in (samples[tenth : 2 * tenth], samples[-tenth:]))
    peak = result["peak_mb"]
    yield "Peak resident with every integration on, MB", {"nearfar": f"{peak:.1f}"}, 75, peak <= 75
    label = f"Growth from the second tenth to the last of {samples[-1][0]:,} events, MB"
    yield label, {"nearfar": f"{late - early:+.1f}"}, "flat (2)", late - early < 2


def _idle(result):
    idle = result["idle_percent"]
    yield "Idle, % of one CPU", {"nearfar": f"{idle:.2f}"}, 0.45, round(idle, 2) <= 0.45
    yield (
        "CPU time until it is quiet again after one more pod, s",
        {"nearfar": f"{result['one_more_s']:.1f}"},
        "",
        None,
    )


def _measuring(result):
    def row(label, cell, target="", met=None):
        return label, {"nearfar": cell}, target, met

    on, off, real = result["on_percent"], result["off_percent"], result["real_read_us"]
    yield row("Idle with and without measuring, % of one CPU", f"{on:.2f}, {off:.2f}")
    yield row("Measuring, % of one CPU", f"{on - off:.2f}", 0.5, on - off < 0.5)
    if real is not None:
        yield row(
            "One read of cgroupfs and of a stand-in, µs", f"{real:.1f}, {result['stand_in_read_us']:.1f}"
        )
        cost = on - off + result["cgroupfs_percent"]
        yield row("Measuring, with reads as dear as cgroupfs's", f"{cost:.2f}", 0.5, cost < 0.5)
    for key, what in (("wait_ms", "a container's total wait"), ("cpu_ms", "the agent's CPU time in it")):
        p99, (least, most) = result[key], result[key]["rise"]
        yield row(f"The p99 of {what}, with and without, ms", f"{p99['on']:.1f}, {p99['off']:.1f}")
        yield row("Its rise, as a 90% interval, ms", f"{least:+.1f} to {most:+.1f}", "none", least <= 0)


def _quality(results):
    cells = {name: f"{mean(shares):.1%}" for name, shares in results.items()}
    yield "Rule weight met", cells, "", None
    yield "The same if exclusive containers are movable", {"nearfar": cells["nearfar, movable"]}, "", None
