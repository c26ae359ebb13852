"""Which annotation keys are ours, in which form, and which are probably slips for ours."""

import re
from collections.abc import Collection, Iterable
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

from agent.caches import MEGABYTE, cached
from agent.rules.preference_values import SYNTAXES
from agent.text import closest, quoted

PREFIXES = ("nearfar", "resource-policy.nri.io", "cri-resource-manager.intel.com")
"""In order of precedence."""
RULE_NAMES = ("placement", "affinity", "anti-affinity")
"""These have only the form prefix/name."""
OWN_NAMES = frozenset(
    {"placement", "exclusive", "lend", "movable", "priority", "pin-memory", "tags", "quiet"}
)
"""These have only the prefix nearfar."""
UNSUPPORTED = {
    "scheduling-class": "scheduling classes are",
    "toptierlimit": "a top-tier memory limit is",
    "rdtclass": "RDT classes are",
    "blockioclass": "block I/O classes are",
}
_NAMES = (*RULE_NAMES, *SYNTAXES, *UNSUPPORTED)
_CONTAINER = "container."
_LONGEST_KEY = 317

# A key with one typo still contains one of these fragments.
_FRAGMENTS = (
    "near",
    "far.",
    "far/",
    "nri.",
    "resource",
    "intel.com",
    "affinity",
    "placement",
    "-cpus",
    ".crio.io",
)


def _any_of(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, words))})"


def _keys_with(prefix: str) -> str:
    names = [x for x in _NAMES if prefix == PREFIXES[0] or x not in OWN_NAMES]
    suffixed, domain = _any_of(x for x in names if x not in RULE_NAMES), re.escape(prefix)
    return rf"{domain}/{_any_of(names)}|{suffixed}\.{domain}(?:/pod|/container\..+)?"


_FRAGMENT = re.compile(_any_of(_FRAGMENTS))
OUR_KEY = re.compile("|".join(map(_keys_with, PREFIXES)), re.DOTALL)


class Form(IntEnum):
    """The forms of a key, in order of precedence."""

    CONTAINER = 0
    """name.prefix/container.db"""
    POD = 1
    """name.prefix/pod"""
    BARE = 2
    """name.prefix"""
    PLAIN = 3
    """prefix/name"""


class AnnotationKey(NamedTuple):
    name: str
    form: Form
    prefix: str
    container: str | None = None

    def __str__(self) -> str:
        if self.form is Form.PLAIN:
            return f"{self.prefix}/{self.name}"
        suffixes = {Form.CONTAINER: f"/{_CONTAINER}{self.container}", Form.POD: "/pod", Form.BARE: ""}
        return f"{self.name}.{self.prefix}{suffixes[self.form]}"

    @property
    def precedence(self) -> tuple[int, int]:
        return self.form, PREFIXES.index(self.prefix)


def might_be_ours(text: str) -> bool:
    """A quick test that most other annotations fail."""
    return _FRAGMENT.search(text.lower()) is not None


def those_that_might_be_ours(keys: Collection[str]) -> list[str]:
    """A pod can have 60,000 keys, so no Python code runs for each."""
    return list(compress(keys, map(_FRAGMENT.search, map(str.lower, keys))))


def parse_key(text: str) -> AnnotationKey | None:
    """Return None unless the key is exactly one of ours."""
    if not OUR_KEY.fullmatch(text):
        return None
    domain, _, rest = text.partition("/")
    if domain in PREFIXES:
        return AnnotationKey(rest, Form.PLAIN, domain)
    prefix = next(x for x in PREFIXES if domain.endswith(x))
    name = domain.removesuffix(f".{prefix}")
    if rest.startswith(_CONTAINER):
        return AnnotationKey(name, Form.CONTAINER, prefix, rest.removeprefix(_CONTAINER))
    return AnnotationKey(name, Form.POD if rest else Form.BARE, prefix)


def is_ours(text: str) -> bool:
    return OUR_KEY.fullmatch(text) is not None


def _with_suffix(name: str, prefix: str, suffix: str | None) -> AnnotationKey:
    """Return the key with this suffix, or with the valid one nearest to it."""
    if not suffix:
        return AnnotationKey(name, Form.BARE, prefix)
    word, dot, container = re.sub("^(containers?)[/_-]", r"\1.", suffix).partition(".")
    if not dot and closest(word, ["pod"], cutoff=0.6):
        return AnnotationKey(name, Form.POD, prefix)
    return AnnotationKey(name, Form.CONTAINER, prefix, container or word)


def _usable(key: AnnotationKey) -> AnnotationKey:
    """Return the key with a prefix and a form that its name has."""
    prefix = PREFIXES[0] if key.name in OWN_NAMES else key.prefix
    return (
        AnnotationKey(key.name, Form.PLAIN, prefix) if key.name in RULE_NAMES else key._replace(prefix=prefix)
    )


@cached(MEGABYTE // 4)
def near_miss(text: str) -> str | None:
    """For a key that is not ours, return a warning if it seems meant to be."""
    guess = _guess(text) if len(text) <= _LONGEST_KEY else None
    if guess:
        return f"unknown annotation; did you mean {quoted(str(_usable(guess)), _LONGEST_KEY)}?"
    domain = text.partition("/")[0]
    if any(domain == prefix or domain.endswith(f".{prefix}") for prefix in PREFIXES):
        return "unknown annotation, so it has no effect"
    return None


def _guess(text: str) -> AnnotationKey | None:
    domain, slash, rest = text.partition("/")
    if slash and (found := _nearest(rest, domain)):
        return AnnotationKey(found[0], Form.PLAIN, found[1])
    words = domain.split(".")
    # A name has at most one dot in it.
    for cut in (2, 1):
        if found := _nearest(".".join(words[:cut]), ".".join(words[cut:])):
            return _with_suffix(*found, rest)
    if not slash and (found := _nearest(words[-1], ".".join(words[:-1]))):
        return AnnotationKey(found[0], Form.PLAIN, found[1])
    return None


def _nearest(name: str, prefix: str) -> tuple[str, str] | None:
    """Return the name and prefix that these are slips for; both may not be far off."""
    if prefix in PREFIXES:
        near_name = closest(name, _NAMES)
        return (near_name, prefix) if near_name else None
    near_prefix = closest(prefix, PREFIXES, cutoff=0.75) or _sharing_a_word(prefix.lower())
    near_name = closest(name, _NAMES, cutoff=0.85) if near_prefix else None
    return (near_name, near_prefix) if near_name and near_prefix else None


def _sharing_a_word(prefix: str) -> str | None:
    """Catch prefixes such as nearfar.example.com, nri.io and cri-resource-manager."""
    words = prefix.split(".")
    for ours in PREFIXES:
        first, _, rest = ours.partition(".")
        if first in words or (rest and prefix == rest):
            return ours
    return None
