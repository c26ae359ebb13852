"""A candidate's scores in words."""

from collections.abc import Callable, Mapping

from agent.engine.state.placement import CandidateRow
from agent.engine.state.wording import count_of

_WORDS: dict[str, Callable[[float], str]] = {
    "fewestZones": lambda x: f"needs {count_of(round(-x), 'more zone')}" if x else "lies in one zone",
    "memory": lambda x: f"some memory is remote (distance {-x:g})" if x else "its memory is local",
    "affinity": lambda x: f"meets rule weight {x:.4g}",
    "devices": lambda x: f"meets device weight {x:.4g}",
    "nearness": lambda x: f"has nearness {x:.4g}",
}
# These get the scorer's own 0 to 100, before its weight in the profile.
_SCORER_WORDS: dict[str, Callable[[float], str]] = {
    "fewestCaches": lambda x: f"fits in {count_of(round(100 / x), 'L3 cache')}",
    "wholeCores": lambda x: f"finds free cores for {x:.0f}% of its CPUs",
    "fullestCache": lambda x: f"fills its L3 cache to {x:.0f}%",
    "spareCaches": lambda x: {
        100: "spares the L3 caches kept for large containers",
        0: "uses L3 caches kept for large containers",
    }.get(round(x), "its socket keeps no L3 caches free"),
    "tightestZone": lambda x: f"fills its zone to {x:.0f}%",
    "spreadReplicas": lambda x: f"holds {count_of(round(100 / x) - 1, 'replica')}",
    "leastRequested": lambda x: f"leaves {x:.1f}% of CPU and memory free",
    "mostRequested": lambda x: f"has {x:.1f}% of CPU and memory requested",
    "leastLoaded": lambda x: f"its measured load is about {100 - x:.0f}%",
    "balanced": lambda x: f"CPU and memory requests differ by {2 * (100 - x):.1f}%",
}
_WORDS_IF_SHARED = {
    "fewestCaches": "may span L3 caches",
    "wholeCores": "needs no cores of its own",
}


def meanings(row: CandidateRow, columns: tuple[str, ...], weights: Mapping[str, int]) -> dict[str, str]:
    return {
        name: _meaning(row, name, points, weights) for name, points in zip(columns, row.points, strict=False)
    }


def _meaning(row: CandidateRow, name: str, points: float, weights: Mapping[str, int]) -> str:
    if name == "room":
        return f"leaves no room for {' or '.join(row.lacks)}" if row.lacks else "has room"
    if row.shared_cores is None and name in _WORDS_IF_SHARED:
        return _WORDS_IF_SHARED[name]
    if name == "wholeCores" and row.shared_cores:
        return f"shares {count_of(row.shared_cores, 'core')} with other exclusive containers"
    if name in _WORDS:
        return _WORDS[name](points)
    if name in _SCORER_WORDS and weights.get(name):
        return _SCORER_WORDS[name](points / weights[name])
    return f"gets {points:.4g} points from {name}"
