"""A quick run of the simulation; `make simulate` runs it for longer."""

import pytest

from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.reconcilers.cpuset.cpus import CpuWriter
from agent.daemon.reconcilers.cpuset.drift import DriftChecker
from tests.simulation.episode import simulate


@pytest.mark.parametrize("seed", [0, 8, 90, 152, 20585, 21389, 31002, 31179])
def test_the_invariants_hold(seed):
    assert simulate(seed) > 100


def test_a_seed_replays_exactly():
    first, second = [], []
    for trace in (first, second):
        simulate(7, 40, trace.append)
    assert first == second


@pytest.mark.parametrize(
    ("part", "method", "complaint"),
    [
        pytest.param(CpuWriter, "intruder", "started beside", id="no wait at the start"),
        pytest.param(DriftChecker, "forget", "leaks", id="a leak"),
        pytest.param(QuotaReconciler, "consider", "quota", id="no quota is lifted"),
    ],
)
def test_it_notices_a_planted_fault(monkeypatch, part, method, complaint):
    monkeypatch.setattr(part, method, lambda *_: None)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(30):
            simulate(seed, 40)
