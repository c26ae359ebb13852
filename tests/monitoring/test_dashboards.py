"""promtool plays series through the panels that tell pinned nodes from the others."""

import json

import pytest
import yaml

from tests.monitoring.test_alerts import promtool
from tests.packaging.test_chart import CHART

FLEET = json.loads((CHART / "files/dashboards/nearfar-fleet.json").read_text())
NODES = {
    "placing": ("cgroup", 0, 1.0),
    "observing": ("observe", 0, 0.5),
    "released": ("release", 0, 0.25),
    "rolled-back": ("observe", 7, 0.875),
    "older": ("observe", None, 0.75),
}
"""By name: its apply mode, its leftover pins if it has that gauge, and its worst loss."""


def series_of(node):
    apply, leftover, lost = NODES[node]
    at, worst = f'instance="{node}"', 'statistic="max"'
    return {
        f'nearfar_info{{{at}, apply="{apply}"}}': 1,
        f"nearfar_ready{{{at}}}": 1,
        f"nearfar_observing{{{at}}}": int(apply != "cgroup"),
        f"nearfar_leftover_pins{{{at}}}": leftover,
        f'nearfar_measured_cpu_lost_ratio{{{at}, {worst}, mode="exclusive", qos="Guaranteed"}}': lost,
        f'nearfar_measured_cpu_lost_ratio{{{at}, {worst}, mode="shared", qos="BestEffort"}}': lost / 2,
    }


def losses(pins, lost):
    return {f'{{pins="{pins}", qos="Guaranteed"}}': lost, f'{{pins="{pins}", qos="BestEffort"}}': lost / 2}


@pytest.mark.parametrize(
    ("title", "nodes", "expected"),
    [
        (
            "Time lost, with and without pinning",
            NODES,
            losses("pinned", 1.0) | losses("not pinned", 0.5) | losses("leftover pins", 0.875),
        ),
        ("Time lost, with and without pinning", ["older"], losses("not pinned", 0.75)),
        ("Only observing", NODES, {"{}": 3}),
        ("Leftover pins", NODES, {"{}": 7}),
        ("Leftover pins", ["older"], {"{}": 0}),
    ],
)
def test_a_node_with_leftover_pins_does_not_count_as_unpinned(title, nodes, expected, tmp_path):
    [[target]] = (panel["targets"] for panel in FLEET["panels"] if panel["title"] == title)
    series = {key: value for node in nodes for key, value in series_of(node).items() if value is not None}
    samples = [{"labels": labels, "value": value} for labels, value in expected.items()]
    test = {
        "interval": "1m",
        "input_series": [{"series": key, "values": str(value)} for key, value in series.items()],
        "promql_expr_test": [{"expr": target["expr"], "eval_time": "0m", "exp_samples": samples}],
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"tests": [test]}))
    promtool("test", "rules", tmp_path / "test.yaml")
