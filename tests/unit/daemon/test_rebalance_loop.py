"""When a long search has to give way."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from agent.daemon.rebalance_loop import STARVED_SECONDS, TURN_SECONDS, RebalanceLoop
from agent.daemon.system.faults import FaultGuard
from agent.status.metrics import Metrics

SEARCH_SECONDS = 0.1
TICK = 0.0005


class Bench:
    """A clock, and a rebalancer whose every step is a long search. `searches` holds how long each ran."""

    def __init__(self, writing):
        self.time, self.timer, self.searches = 1000.0, None, []
        self.engine = SimpleNamespace(version=0)
        self.rebalance_loop = RebalanceLoop(
            self, self, FaultGuard(Metrics(), nullcontext), lambda: writing, lambda: None
        )
        self.rebalance_loop.configure(86_400)

    def now(self):
        return self.time

    def call_later(self, delay, callback):
        if delay < 1:
            self.timer = delay, callback
        return SimpleNamespace(cancel=lambda: None)

    def step(self, now, must_stop):
        while self.time < now + SEARCH_SECONDS and not must_stop():
            self.time += TICK
        self.searches.append(self.time - now)
        return True

    def run(self, seconds):
        end = self.time + seconds
        while self.time < end:
            delay, callback = self.timer
            self.time += delay
            callback()


@pytest.mark.parametrize(
    ("calling", "writing", "lasts"),
    [
        pytest.param(False, False, SEARCH_SECONDS, id="nobody waits"),
        pytest.param(True, False, TURN_SECONDS, id="an event waits"),
        pytest.param(False, True, TURN_SECONDS, id="cgroups are being written"),
    ],
)
def test_a_search_ends_with_its_turn_if_somebody_waits(calling, writing, lasts):
    bench = Bench(writing)
    bench.rebalance_loop.runtime_is_calling = lambda: calling
    bench.run(1)
    assert max(bench.searches) == pytest.approx(lasts, abs=1.1 * TICK)


def test_a_node_that_is_never_quiet_still_gets_a_whole_search_now_and_then():
    bench = Bench(writing=False)
    bench.rebalance_loop.runtime_is_calling = lambda: True
    bench.run(3.5 * STARVED_SECONDS)
    assert sum(seconds > 2 * TURN_SECONDS for seconds in bench.searches) == 3
