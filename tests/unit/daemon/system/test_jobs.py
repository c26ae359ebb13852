import asyncio
from itertools import pairwise
from types import SimpleNamespace

import pytest

from agent.daemon.system.jobs import Job, Jobs
from tests.simulation.virtual_time import ProcessClock
from tests.unit.daemon.scenes import virtual


class Bench:
    """Jobs that run until the test ends them."""

    def __init__(self):
        self.running, self.planned, self.has_work = [], [], True
        self.clock = ProcessClock()
        queue = SimpleNamespace(submit=lambda work, done: self.running.append(done))
        self.jobs = Jobs(queue, self.clock, self._plan)

    def _plan(self, key):
        self.planned.append(key)
        return Job(list, lambda _: None) if self.has_work else None

    def end(self, result=None):
        self.running.pop(0)(result)


@virtual
async def test_requests_during_a_job_lead_to_one_more_and_hold_up_no_other_key():
    bench = Bench()
    for key in "aaab":
        bench.jobs.request(key)
    assert bench.planned == ["a", "b"]
    for _ in range(3):
        assert not bench.jobs.is_idle()
        bench.end()
    assert (bench.planned, bench.jobs.is_idle()) == (["a", "b", "a"], True)


@virtual
async def test_the_pause_after_a_failure_doubles_up_to_a_limit():
    bench, failed_at = Bench(), []
    bench.jobs.request("a")
    while len(failed_at) < 10:
        if bench.running:
            bench.end(OSError())
            failed_at.append(bench.clock.now())
            assert (bench.jobs.is_pausing("a"), bench.jobs.is_busy("a")) == (True, False)
        await asyncio.sleep(0.005)
    pauses = [later - earlier for earlier, later in pairwise(failed_at)]
    assert pauses == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5], abs=0.01)


@virtual
async def test_a_request_cuts_a_pause_short_and_an_empty_plan_ends_the_retries():
    bench = Bench()
    bench.jobs.request("a")
    bench.end(OSError())
    bench.has_work = False
    bench.jobs.request("a")
    await asyncio.sleep(10)
    assert (bench.planned, bench.jobs.is_pausing("a")) == (["a", "a"], False)
