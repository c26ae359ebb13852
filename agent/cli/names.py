"""Finding the container that a user means."""

from agent.cli.errors import UnusableInput
from agent.engine.report import Report
from agent.text import closest, listed, quoted

Name = tuple[str, str, str]
"""Namespace, pod and container."""

_MOST_OFFERED = 5


def names_in(report: Report) -> list[Name]:
    placed = [(each.namespace, each.pod, each.name) for each in report.containers]
    return list(dict.fromkeys(placed + [(each.namespace, each.pod, each.name) for each in report.refused]))


def resolve(wanted: str, names: list[Name]) -> Name:
    """Accept NS/POD/CONTAINER, or any run of those parts that only one container has."""
    by_spelling: dict[str, list[Name]] = {}
    for name in names:
        for spelling in {
            "/".join(name[start:end]) for start, end in ((0, 3), (1, 3), (2, 3), (0, 2), (1, 2))
        }:
            by_spelling.setdefault(spelling, []).append(name)
    matches = by_spelling.get(wanted, [])
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UnusableInput(f"{quoted(wanted)} could be {_offer(matches)}")
    guess = closest(
        wanted, (each for each in by_spelling if each.count("/") == wanted.count("/")), cutoff=0.75
    )
    hint = f"did you mean {_offer(by_spelling[guess])}?" if guess else _fallback(names)
    raise UnusableInput(f"no container {quoted(wanted)}; {hint}")


def _fallback(names: list[Name]) -> str:
    return f"try {_offer(names)}" if names else "there are no containers"


def _offer(names: list[Name]) -> str:
    paths = ["/".join(name) for name in names[:_MOST_OFFERED]]
    return listed([*paths, f"{len(names) - len(paths)} more"] if len(names) > len(paths) else paths)
