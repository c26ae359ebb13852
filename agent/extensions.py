"""Load the third-party filters and scorers that the configuration names."""

from collections.abc import Callable, Collection
from typing import Any

from agent.config.load import ConfigError
from agent.config.model import Settings
from agent.config.warnings import ALWAYS_ON
from agent.engine.profiles import FILTERS, RULE_SCORERS, SCORERS, Extensions, Filter, Scorer
from agent.text import did_you_mean, quoted

FILTER_GROUP = "nearfar.filters"
SCORER_GROUP = "nearfar.scorers"


def load_extensions(settings: Settings) -> Extensions:
    filters: dict[str, Filter] = {}
    scorers: dict[str, Scorer] = {}
    for name, profile in settings.profiles.items():
        filters |= _load(FILTER_GROUP, profile.filters, (*ALWAYS_ON, *FILTERS), f"profiles.{name}.filters")
        scorers |= _load(
            SCORER_GROUP, profile.scorers or (), (*RULE_SCORERS, *SCORERS), f"profiles.{name}.scorers"
        )
    return Extensions(filters, scorers)


def _load(
    group: str, names: Collection[str], built_in: Collection[str], place: str
) -> dict[str, Callable[..., Any]]:
    wanted = [name for name in names if name not in built_in]
    if not wanted:
        return {}
    # Reading every installed package's metadata is slow, and most nodes never need it.
    from importlib.metadata import entry_points

    installed = entry_points(group=group)
    loaded = {}
    for name in wanted:
        if name not in installed.names:
            hint = did_you_mean(name, [*built_in, *sorted(installed.names)])
            raise ConfigError(
                f"{place}: {quoted(name)} is neither built in nor an entry point of {group}{hint}"
            )
        # Which of two packages is found first depends on the file system.
        targets = sorted({point.value for point in installed.select(name=name)})
        if len(targets) > 1:
            raise ConfigError(f"{place}: {quoted(name)} is more than one entry point: {', '.join(targets)}")
        try:
            loaded[name] = installed[name].load()
        except (Exception, SystemExit) as error:
            raise ConfigError(
                f"{place}: {quoted(name)} cannot be loaded: {type(error).__name__}: {error}"
            ) from error
        if not callable(loaded[name]):
            raise ConfigError(f"{place}: the entry point {quoted(name)} is not a function")
    return loaded
