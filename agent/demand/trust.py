"""Who may use the preferences that take from other namespaces."""

from functools import lru_cache

from agent.config.model import Settings
from agent.rules.glob import glob_matches
from agent.rules.model import ContainerRules


@lru_cache(maxsize=256)
def in_namespaces(namespace: str, globs: tuple[str, ...]) -> bool:
    return any(glob_matches(pattern, namespace) for pattern in globs)


def is_trusted(namespace: str, settings: Settings) -> bool:
    return in_namespaces(namespace, settings.trusted_namespaces)


def may_use(field: str, rules: ContainerRules, trusted: bool) -> bool:
    """A policy is the operator's own word, so what it sets needs no trust."""
    return trusted or field in rules.policy_of
