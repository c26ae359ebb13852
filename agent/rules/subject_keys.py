"""The keys of the affinity language: pod/labels/app, name, and joint keys such as :pod/name:name."""

import posixpath
import string

from agent.rules.conditions import MISSING, Key
from agent.text import closest, did_you_mean, quoted

_SIMPLE = {
    **{key: key for key in ("name", "namespace", "id", "pod/name", "pod/uid", "pod/id", "pod/qosclass")},
    "pod/namespace": "namespace",
    "qosclass": "pod/qosclass",
}
_MAPS = ("pod/labels", "labels", "tags")
_SEPARATORS = frozenset(map(chr, range(128))) - frozenset(string.ascii_letters + string.digits + "/.")
_SHORTEST_JOINT_KEY = 4
_LONGEST_COMPARED_NAME = 8


def split_key(text: str) -> tuple[tuple[str, ...], str]:
    """Return a key's parts as typed, and what their values are joined with."""
    if len(text) < _SHORTEST_JOINT_KEY:
        return (text,), ""
    body = text.removeprefix(":")
    # Where the first colon is left out, a colon at the start is the keys' separator.
    for form in (body, text):
        if form[0] in _SEPARATORS and form[1] in _SEPARATORS:
            return tuple(form[2:].split(form[0])), form[1]
    return tuple(body.split(":")), ":"


def resolve_key(parts: tuple[str, ...], separator: str) -> Key:
    return Key(tuple(map(_resolve_part, parts)), separator if len(parts) > 1 else "")


def _resolve_part(text: str) -> str:
    path = posixpath.normpath(text)
    for name in _MAPS:
        if path.startswith(f"{name}/"):
            return path
    if "/" not in path and "." in path.strip("."):
        return f"labels/{path}"
    # Whatever follows a simple key is ignored, as in CRI Resource Manager.
    head = "/".join(path.split("/")[: 2 if path.startswith("pod/") else 1])
    return _SIMPLE.get(head, MISSING)


def unknown_key(part: str) -> str:
    """Say why a part of a key finds nothing."""
    head, _, rest = part.rpartition("/")
    # Comparing a label's name with itself takes quadratic time, and tells nothing.
    if len(rest) > _LONGEST_COMPARED_NAME and (near := closest(head, _MAPS, cutoff=0.6)):
        return f"no container has the key {quoted(part)}; did you mean {quoted(f'{near}/{rest}')}?"
    maps = _MAPS if head and len(rest) <= _LONGEST_COMPARED_NAME else ()
    guess = did_you_mean(part, [*_SIMPLE, *(f"{name}/{rest}" for name in maps)])
    if not guess and part and not part.startswith(("pod", "labels", "tags")):
        guess = f"; a pod's label is {quoted('pod/labels/' + part)}"
    return f"no container has the key {quoted(part)}{guess}"
