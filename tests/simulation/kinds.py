"""Which kind of episode a seed gets."""

from tests.simulation.crowded_episodes import LargeEpisode, TenantEpisode
from tests.simulation.episode import Episode
from tests.simulation.failure_episode import FailureEpisode
from tests.simulation.lending_episode import LendingEpisode
from tests.simulation.load_episode import LoadEpisode
from tests.simulation.systemd_episode import SystemdEpisode


def kind_for(seed):
    if seed % 200 == 49:
        return LargeEpisode
    if seed % 8 == 6:
        return LoadEpisode
    if seed % 8 == 2:
        return FailureEpisode
    if seed % 16 == 12:
        return LendingEpisode
    if seed % 4 == 1:
        return SystemdEpisode
    return TenantEpisode if seed % 4 == 3 else Episode
