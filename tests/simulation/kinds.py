"""Which kind of episode a seed gets."""

from tests.simulation.crowded_episodes import LargeEpisode, TenantEpisode
from tests.simulation.episode import Episode
from tests.simulation.load_episode import LoadEpisode


def kind_for(seed):
    if seed % 200 == 49:
        return LargeEpisode
    if seed % 8 == 6:
        return LoadEpisode
    return TenantEpisode if seed % 4 == 3 else Episode
