"""A quick run of the simulation; `make simulate` runs it for longer."""

import pytest

from tests.simulation import contention_gain
from tests.simulation.binding_episode import BindingEpisode
from tests.simulation.crowded_episodes import LargeEpisode, TenantEpisode
from tests.simulation.episode import simulate
from tests.simulation.failure_episode import FailureEpisode
from tests.simulation.kinds import kind_for
from tests.simulation.lending_episode import LendingEpisode
from tests.simulation.load_episode import LoadEpisode
from tests.simulation.quiet_episode import QuietEpisode
from tests.simulation.systemd_episode import SystemdEpisode
from tests.simulation.virtual_time import run_virtually


@pytest.mark.parametrize("seed", [0, 8, 25, 90, 152, 1093, 20585, 21389, 31002, 31179])
def test_the_invariants_hold(seed):
    assert simulate(seed) > 100


@pytest.mark.parametrize("seed", [4, 9, 41, 1022, 1028, 1066])
def test_the_invariants_hold_with_quiet_cpus(seed):
    assert simulate(seed, kind=QuietEpisode) > 100


@pytest.mark.parametrize(
    ("seed", "kind"), [(3, TenantEpisode), (7, TenantEpisode), (2107, TenantEpisode), (49, LargeEpisode)]
)
def test_the_invariants_hold_among_tenants_and_on_a_large_machine(seed, kind):
    assert kind_for(seed) is kind and simulate(seed, kind=kind) > 100


@pytest.mark.parametrize("seed", [1, 5, 9])
def test_the_invariants_hold_while_systemd_writes_back(seed):
    assert kind_for(seed) is SystemdEpisode and simulate(seed, kind=SystemdEpisode) > 100


@pytest.mark.parametrize("seed", [2, 10, 18])
def test_the_invariants_hold_while_resizes_and_starts_fail(seed):
    assert kind_for(seed) is FailureEpisode and simulate(seed, kind=FailureEpisode) > 100


@pytest.mark.parametrize("seed", [0, 2, 77])
def test_the_invariants_hold_while_room_is_held_for_bound_pods(seed):
    assert simulate(seed, kind=BindingEpisode) > 100


@pytest.mark.parametrize("seed", [12, 28])
def test_the_invariants_hold_while_cpus_are_lent(seed):
    assert kind_for(seed) is LendingEpisode and simulate(seed, kind=LendingEpisode) > 100


def test_the_invariants_hold_under_shifting_load():
    assert kind_for(6) is LoadEpisode and simulate(6, 120, kind=LoadEpisode) > 50


def test_the_strategy_contention_shortens_waits():
    configurations = (contention_gain.OFF, contention_gain.ON)
    off, on = (run_virtually(contention_gain.run(0, text, 0.7, 400)) for text in configurations)
    assert on.wait < 0.7 * off.wait and on.moves > off.moves == 0


def test_a_seed_replays_exactly():
    first, second = [], []
    for trace in (first, second):
        simulate(7, 40, trace.append)
    assert first == second
