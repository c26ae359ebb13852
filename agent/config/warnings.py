"""Settings that are valid, but do not do what they seem to."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.config.model import Settings
from agent.text import quoted

_IN_THE_POD = "in the pod's nearfar/placement annotation"
ALWAYS_ON = {
    "freeCpus": "Remove it",
    "taints": "To keep containers off some CPUs, give them taints under zones",
    "nodeAffinity": f"To choose CPUs, write nodeSelector or nodeAffinity {_IN_THE_POD}",
    "podAffinity": f"To keep containers together, write podAffinity {_IN_THE_POD}",
    "podAntiAffinity": f"To keep containers apart, write podAntiAffinity {_IN_THE_POD}",
    "within": f'To keep a container in one zone, write a rule such as "within: numa" {_IN_THE_POD}',
    "wholeCores": (
        f'To require whole cores, write "wholeCores: true" {_IN_THE_POD}; to prefer them, use the scorer'
    ),
}
"""The filters that run in every profile, and how to get what their names suggest."""


class ConfigWarning(NamedTuple):
    keys: tuple[str, ...]
    """The path to the setting."""
    cause: str


def config_warnings(settings: Settings) -> Iterator[ConfigWarning]:
    for name, profile in settings.profiles.items():
        for idle in (each for each in dict.fromkeys(profile.filters) if each in ALWAYS_ON):
            cause = f"listing the filter {idle} in the profile {quoted(name)} changes nothing: it always runs"
            yield ConfigWarning(("profiles", name, "filters"), f"{cause}. {ALWAYS_ON[idle]}")
