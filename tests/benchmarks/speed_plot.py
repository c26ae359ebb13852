"""Draws the speed benchmark's results for docs/performance.md: `make bench-plot`."""

import json
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, PercentFormatter

COLOURS = {"do-nothing": "#8a8a8a", "nearfar": "#1667b1", "peer": "#d1600a"}
PLAIN = FuncFormatter(lambda value, _: f"{value:,g}")


def draw_waits(axes, churn):
    for name, cases in churn.items():
        for size, style in (("50", ":"), ("500", "-")):
            axes.ecdf(cases[size]["waits_ms"], color=COLOURS[name], linestyle=style, label=f"{name}, {size}")
    axes.set(xscale="log", title="A container's total wait, at 50 and 500 containers")
    axes.set(xlabel="milliseconds", ylabel="containers that waited less")
    axes.xaxis.set_major_formatter(PLAIN)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False, loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=3)


def draw_memory(axes, samples):
    axes.plot(*zip(*samples, strict=True), color=COLOURS["nearfar"])
    axes.axhline(75, color="#8a8a8a", linestyle="--", linewidth=1)
    axes.text(samples[-1][0], 68, "target", ha="right", color="#666666")
    axes.set(title="nearfar's memory at 500 containers", xlabel="events", ylabel="MB resident", ylim=(0, 92))
    axes.set_xticks([0, 50_000, 100_000])
    axes.xaxis.set_major_formatter(PLAIN)


def main(source, target):
    results = json.loads(Path(source).read_text())
    style = {
        "svg.fonttype": "none",
        "svg.hashsalt": "nearfar",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style):
        figure = Figure(figsize=(10, 4), layout="constrained")
        waits, memory = figure.subplots(ncols=2, width_ratios=(3, 2))
        draw_waits(waits, results["churn"])
        draw_memory(memory, results["memory"]["samples"])
        figure.savefig(target, metadata={"Date": None, "Creator": None} if target.endswith(".svg") else None)


if __name__ == "__main__":
    main(*sys.argv[1:])
