import math

import pytest

from tests.benchmarks.speed_table import show


def churn(median, p99):
    case = {"median_ms": median, "p99_ms": p99, "cpu_ms": 1, "runtime_updates": 0}
    return dict.fromkeys(("50", "500", "paused"), case | {"isolated_share": 1, "resident_mb": 1})


@pytest.mark.parametrize(
    "row",
    [
        "| The median against the do-nothing plugin |  | 1.5x |  | 1.8x | met |",
        "| The p99 against the do-nothing plugin |  | 5.0x |  | 4x | **missed** |",
        "against the do-nothing plugin |  | 3.0x |  | 3x | met |",
        "| A drain: the slowest reply, ms of CPU |  | 101 (StartContainer) |  | 100 | **missed** |",
        "after the rollout, s |  | no rest |  | 2 | **missed** |",
        "after one unrelated pod, s |  | 0.05 |  | 0.1 | met |",
    ],
)
def test_ratios_and_stalls_are_judged_by_their_targets(capsys, row):
    stall = {"slowest_ms": 101, "slowest": "StartContainer", "rest_s": math.inf, "rest_again_s": 0.05}
    seconds = {"do-nothing": 0.5, "nearfar": 1.5}
    show(
        {
            "host": "",
            "churn": {"do-nothing": churn(2, 4), "nearfar": churn(3, 20)},
            "synchronize": {name: {"5000": {"first_s": x, "restart_s": x}} for name, x in seconds.items()},
            "stalls": {"A drain": stall},
        }
    )
    assert row in capsys.readouterr().out


def test_measuring_is_judged_by_its_difference(capsys):
    result = {"on_percent": 0.75, "off_percent": 0.3, "real_read_us": 12, "stand_in_read_us": 6}
    waits, cpu_times = ({"on": 21, "off": 20, "rise": rise} for rise in ((-1, 3), (0.5, 2)))
    show({"host": "", "measuring": result | {"cgroupfs_percent": 0.1, "wait_ms": waits, "cpu_ms": cpu_times}})
    rows = [row.split(" | ") for row in capsys.readouterr().out.splitlines()]
    assert [(row[2], row[-1]) for row in rows if row[-1] in ("met |", "**missed** |")] == [
        ("0.45", "met |"),
        ("0.55", "**missed** |"),
        ("-1.0 to +3.0", "met |"),
        ("+0.5 to +2.0", "**missed** |"),
    ]
