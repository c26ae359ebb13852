"""The load to expect on the shared CPUs, from what each container wants and the present placement."""

from typing import NamedTuple

from agent.config.model import Contention
from agent.demand.cpus import MILLI
from agent.engine.state.container import ContainerState
from agent.engine.state.cpu_load import CpuLoad
from agent.engine.state.observation import home_of, shared_want, shared_wants
from agent.engine.state.state import State
from topology.cpuset import CpuSet

_MOST_LOAD_TO_ESCAPE = 1.25
"""To leave a far worse home, a container may load another this much."""


def bearable_load(settings: Contention) -> float:
    """Return the load at which containers that share CPUs evenly begin to wait too long."""
    return 1 / (1 - settings.wait_percent / 100)


class Forecast:
    """Valid for the state as it is when made."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.settings = state.settings.rebalancer.strategies.contention
        self._homed, self._floating = shared_wants(state, state.lasting.measurements.wants)
        state.steps.taken += len(state.containers) // 4 + len(state.by_span)
        self.confined = CpuLoad().plus(self._homed)
        """From the containers with a home. The kernel moves floating ones out of their way."""
        self.total = self.confined.plus(self._floating)

    def want_of(self, container: ContainerState) -> int:
        return shared_want(container, self._state.lasting.measurements.wants)

    def calmer_than(self, home: CpuSet) -> CpuSet:
        """Return the shared CPUs with clearly less load. On a node that is busy everywhere there are none."""
        most, cpus = self.total.mean(home) * (1 - self.settings.relief_percent / 100), 0
        for load, group in self.total.groups:
            cpus |= group if load <= most else 0
        return self._state.pools.shared.cpus_in(cpus & ~home)

    def departure(self, mover: ContainerState) -> "Departure":
        state, homed = self._state, self._homed.copy()
        home, want = home_of(state, mover), self.want_of(mover)
        homed[home] -= want
        state.steps.taken += len(homed)
        use = state.lasting.use.get(mover.spec.id)
        return Departure(self, home, want, use.cpu if use else 0, CpuLoad().plus(homed))

    def with_floaters(self, confined: CpuLoad) -> CpuLoad:
        self._state.steps.taken += len(self._floating)
        return confined.plus(self._floating)


class Departure(NamedTuple):
    """One container that may leave its home."""

    forecast: Forecast
    home: CpuSet
    want: int
    use: int
    others: CpuLoad
    """From the other containers with a home."""

    def gains_by(self, cpus: CpuSet) -> bool:
        """Whether it would meet clearly less load on these CPUs, and not overload them itself."""
        forecast, size = self.forecast, cpus.bit_count() * MILLI
        share = 1 - forecast.settings.relief_percent / 100
        if size < self.use or self.others.mean(cpus) >= share * self.others.mean(self.home):
            return False
        after = forecast.with_floaters(self.others.plus({cpus: min(self.want, size)})).mean(cpus)
        escape = min(share * forecast.total.mean(self.home), _MOST_LOAD_TO_ESCAPE)
        return after <= max(bearable_load(forecast.settings), escape)
