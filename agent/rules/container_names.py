"""Catches container names in annotations that are slips for the pod's real ones."""

import re
from collections.abc import Collection

from agent.rules import size_limits
from agent.rules.compile import CompiledPod
from agent.rules.reading import Finding
from agent.text import closest, quoted

_SHORTEST_WITH_A_SLIP = 4
_COUNTER = re.compile(r"(-[a-z]{1,2}|-?[0-9]+)$")


def unknown_names(rules: CompiledPod, real_names: Collection[str]) -> list[Finding]:
    """Return a finding for each name that is no container's; it concerns the container probably meant."""
    findings = []
    for name in [name for name in rules.names if name not in real_names][: size_limits.WARNINGS]:
        guess = closest(name, real_names) or next((real for real in real_names if _is_slip(name, real)), None)
        cause = f"the pod has no container {quoted(name)}"
        if guess:
            cause += f"; did you mean {quoted(guess)}?"
        findings.append(Finding(*rules.mentions[name], cause, guess))
    return findings


def name_warnings(rules: CompiledPod, container: str, known_names: Collection[str] = ()) -> tuple[str, ...]:
    """Return one container's warnings about names that were probably meant to be its own.

    A similar name may be a neighbour's, even with `known_names`, which lack init containers. So only a
    container that the annotations do not name is warned: of close names if it is known, else of plain slips.
    """
    if container in rules.mentions or not rules.names:
        return ()
    strangers = [name for name in rules.names if name not in known_names]
    suspects = [name for name in strangers if _is_slip(name, container)]
    if container in known_names and not suspects:
        close = closest(container, strangers[: size_limits.WARNINGS], cutoff=0.8)
        suspects = [close] if close else []
    return tuple(
        Finding(*rules.mentions[name], f"it names {quoted(name)}; did you mean {quoted(container)}?").message
        for name in suspects[: size_limits.WARNINGS]
    )


def _is_slip(typed: str, real: str) -> bool:
    """Whether two names differ only in case, in _ for -, or in one inner letter swapped, lost or added.

    Names that differ in a number, a suffix or one replaced letter are often both real.
    """
    typed = typed.lower().replace("_", "-")
    if typed == real:
        return True
    short, long = sorted((typed, real), key=len)
    if len(long) < _SHORTEST_WITH_A_SLIP or _COUNTER.sub("", short) == _COUNTER.sub("", long):
        return False
    at = next((index for index, char in enumerate(short) if char != long[index]), 0)
    if at == 0 or long[at].isdigit():
        return False
    if len(short) == len(long):
        return long[:at] + long[at : at + 2][::-1] + long[at + 2 :] == short
    return long[:at] + long[at + 1 :] == short
