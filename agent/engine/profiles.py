"""Filters and scorers, and the profiles that choose among them."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from agent.config.model import Settings
from agent.config.warnings import ALWAYS_ON
from agent.workload.model import Container
from topology.cpuset import CpuSet

_FAULTS_ALLOWED = 3
_Result = TypeVar("_Result")


class ExtensionFault(Exception):
    """A third party's filter or scorer failed."""


@dataclass(slots=True)
class ZoneView:
    """A candidate zone, as a filter or scorer sees it."""

    name: str
    cpus: CpuSet
    labels: Mapping[str, str]
    """Those that all its CPUs share."""
    cpu_load: float
    """The share of its CPUs that would be granted or requested with the container there, from 0 to 1."""
    memory_load: float
    containers: int
    """Those with exclusive CPUs or a home there."""
    replicas: int
    """Those among them that are replicas of this container."""
    caches: int = 1
    """How many L3 caches its exclusive CPUs would lie in."""
    whole_cores: float = 1.0
    """The share of the whole cores it could use that it would get."""
    cache_fill: float = 0.0
    """How full the L3 caches of its exclusive CPUs would be, from 0 to 1. 0 if a NUMA node has only one."""
    zone_fill: float = 0.0
    """The same for the zone that `within` confines it to."""
    spares_caches: bool | None = None
    """Whether it leaves alone the free L3 caches that its socket keeps for a large grant, if it keeps any."""
    huge_page_load: float = 0.0
    """Like `memory_load`, for the fullest of the pools that it asks for. Above 1 they do not fit."""
    measured_load: float | None = None
    """How busy it is, from 0 to 1; for a shared container, its shared CPUs. None without measurements."""
    measured_wait: float | None = None
    """The longest share of time that a container with a home there waited for strangers, if any is known."""


Filter: TypeAlias = Callable[[Container, ZoneView], str | None]
"""Returns why the container may not use the zone, or None."""
Scorer: TypeAlias = Callable[[Container, ZoneView], float]
"""Returns 0 to 100; higher is better."""


@dataclass(frozen=True, slots=True)
class Extensions:
    filters: Mapping[str, Filter] = field(default_factory=dict)
    scorers: Mapping[str, Scorer] = field(default_factory=dict)


FILTERS: dict[str, Filter] = {
    "localMemory": lambda _, zone: (
        "too little local memory"
        if zone.memory_load > 1
        else "too few local huge pages"
        if zone.huge_page_load > 1
        else None
    ),
}
RULE_SCORERS = ("affinity", "devices")
"""Their points are rule weights, and are compared before all others."""
LEAST_LOADED = "leastLoaded"
SPARE_CACHES = "spareCaches"
_LOAD_STEPS = 5
"""Measurements are noisy, so a small difference must not decide."""
SCORERS: dict[str, Scorer] = {
    "fewestCaches": lambda _, zone: 100 / zone.caches,
    "wholeCores": lambda _, zone: 100 * zone.whole_cores,
    "leastRequested": lambda _, zone: 100 - 50 * (zone.cpu_load + zone.memory_load),
    "mostRequested": lambda _, zone: 50 * (zone.cpu_load + zone.memory_load),
    "balanced": lambda _, zone: 100 - 50 * abs(zone.cpu_load - zone.memory_load),
    "fullestCache": lambda _, zone: 100 * zone.cache_fill,
    SPARE_CACHES: lambda _, zone: {True: 100, None: 30, False: 0}[zone.spares_caches],
    "tightestZone": lambda _, zone: 100 * zone.zone_fill,
    "spreadReplicas": lambda _, zone: 100 / (1 + zone.replicas),
    LEAST_LOADED: lambda _, zone: 100 - 100 * round(_LOAD_STEPS * (zone.measured_load or 0)) / _LOAD_STEPS,
}
_LOAD_SCORERS = ("leastRequested", "mostRequested", "balanced")
_TIGHTEST = "tightestZone"
"""For a container that must lie in one zone, it takes the place of the load scorers."""
_COMMON = {
    "affinity": 1,
    "devices": 1,
    "fewestCaches": 40,
    "wholeCores": 10,
    "fullestCache": 2,
    SPARE_CACHES: 1,
    _TIGHTEST: 2,
}
SHIPPED = {
    "spread": _COMMON | {"spreadReplicas": 8, "leastRequested": 2, "balanced": 1, LEAST_LOADED: 1},
    "pack": _COMMON | {"mostRequested": 2},
}


@dataclass(frozen=True, slots=True)
class Profile:
    name: str
    weights: Mapping[str, int]
    filters: tuple[tuple[str, Filter], ...]
    scorers: tuple[tuple[str, int, Scorer], ...]
    confined_scorers: tuple[tuple[str, int, Scorer], ...] = ()
    """Those for an exclusive container that must lie in one zone."""
    measuring_scorers: tuple[tuple[str, int, Scorer], ...] = ()
    """Those that may read the measurements: `leastLoaded`, and third parties'."""

    @property
    def packs(self) -> bool:
        return self.weights.get("mostRequested", 0) > self.weights.get("leastRequested", 0)


def _profile(
    name: str, settings: Settings, filters: Mapping[str, Filter], scorers: Mapping[str, Scorer]
) -> Profile:
    own = settings.profiles.get(name)
    weights = own.scorers if own and own.scorers is not None else SHIPPED.get(name, SHIPPED["spread"])
    used = [x for x, weight in weights.items() if weight and x not in RULE_SCORERS]

    def weighted(names: Iterable[str]) -> tuple[tuple[str, int, Scorer], ...]:
        return tuple((x, weights[x], scorers[x]) for x in names)

    replaced_if_confined = _LOAD_SCORERS if weights.get(_TIGHTEST) else ()
    return Profile(
        name,
        weights,
        filters=tuple((x, filters[x]) for x in (own.filters if own else ()) if x not in ALWAYS_ON),
        scorers=weighted(x for x in used if x not in (LEAST_LOADED, _TIGHTEST)),
        confined_scorers=weighted(x for x in used if x not in (LEAST_LOADED, *replaced_if_confined)),
        measuring_scorers=weighted(x for x in used if x == LEAST_LOADED or x not in SCORERS),
    )


class Profiles:
    def __init__(self, settings: Settings, extensions: Extensions) -> None:
        self._faults: Counter[str] = Counter()
        filters = {name: self._guard_filter(name, x) for name, x in extensions.filters.items()} | FILTERS
        scorers = {name: self._guard_scorer(name, x) for name, x in extensions.scorers.items()} | SCORERS
        names = {**SHIPPED, **settings.profiles}
        self.by_name = {name: _profile(name, settings, filters, scorers) for name in names}
        self.default = self.by_name[settings.default_profile]

    def named(self, name: str | None) -> Profile:
        return self.by_name.get(name or "", self.default)

    @property
    def switched_off(self) -> list[str]:
        return [name for name, faults in self._faults.items() if faults >= _FAULTS_ALLOWED]

    def _call(self, name: str, call: Callable[[], _Result], neutral: _Result) -> _Result:
        """A third party's code that keeps failing is left out, since each failure may cost a timeout."""
        if self._faults[name] >= _FAULTS_ALLOWED:
            return neutral
        try:
            return call()
        except (Exception, SystemExit) as error:
            self._faults[name] += 1
            raise ExtensionFault(f"{name} raised {type(error).__name__}: {error}") from error

    def _guard_filter(self, name: str, check: Filter) -> Filter:
        def reason(container: Container, zone: ZoneView) -> str | None:
            answer: object = check(container, zone)
            if answer is not None and not isinstance(answer, str):
                raise TypeError(f"a {type(answer).__name__} is neither a reason nor None")
            return answer

        return lambda container, zone: self._call(f"the filter {name}", lambda: reason(container, zone), None)

    def _guard_scorer(self, name: str, score: Scorer) -> Scorer:
        def in_range(container: Container, zone: ZoneView) -> float:
            points = float(score(container, zone))
            if not 0 <= points <= 100:
                raise ValueError(f"{points} is not a score from 0 to 100")
            return points

        return lambda container, zone: self._call(
            f"the scorer {name}", lambda: in_range(container, zone), 0.0
        )
