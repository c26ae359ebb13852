"""A quick run of the simulation; `make simulate` runs it for longer."""

import pytest

from tests.simulation.crowded_episodes import LargeEpisode, TenantEpisode, kind_for
from tests.simulation.episode import simulate
from tests.simulation.quiet_episode import QuietEpisode


@pytest.mark.parametrize("seed", [0, 8, 25, 90, 152, 20585, 21389, 31002, 31179])
def test_the_invariants_hold(seed):
    assert simulate(seed) > 100


@pytest.mark.parametrize("seed", [4, 9, 41])
def test_the_invariants_hold_with_quiet_cpus(seed):
    assert simulate(seed, kind=QuietEpisode) > 100


@pytest.mark.parametrize(("seed", "kind"), [(3, TenantEpisode), (7, TenantEpisode), (49, LargeEpisode)])
def test_the_invariants_hold_among_tenants_and_on_a_large_machine(seed, kind):
    assert kind_for(seed) is kind and simulate(seed, kind=kind) > 100


def test_a_seed_replays_exactly():
    first, second = [], []
    for trace in (first, second):
        simulate(7, 40, trace.append)
    assert first == second
