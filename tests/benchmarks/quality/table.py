"""Shares, and the plain tables that show them."""

from dataclasses import dataclass

_NAME_WIDTH = 42
_ALL, _COMMON = "all", "all that the peer takes"


@dataclass
class Share:
    hits: float = 0
    total: float = 0

    def add(self, hits, total=1):
        self.hits += hits
        self.total += total

    def __str__(self):
        return f"{self.hits / self.total:.2%}" if self.total else "-"


def print_table(title, rows):
    """`rows` maps each row's name to its cells, by heading."""
    headings = list(next(iter(rows.values())))
    widths = [max(len(heading), 7) + 2 for heading in headings]
    print()
    for name, cells in [(title, headings), *((name, cells.values()) for name, cells in rows.items())]:
        line = "".join(f"{cell!s:>{width}}" for cell, width in zip(cells, widths, strict=True))
        print(f"{name:{_NAME_WIDTH}}{line}", flush=True)


def span(seeds):
    return f"seeds {seeds[0]} to {seeds[-1]}"


class Tables:
    """For each player, a score for each machine that it takes, and totals that can be compared."""

    def __init__(self, players, machines, new_score):
        self._common = [each for each in machines if all(player.takes(each) for player in players)]
        self._scores = {}
        for player in players:
            names = [each.name for each in machines if player.takes(each)]
            totals = [_ALL, _COMMON] if 0 < len(self._common) < len(names) else [_ALL]
            self._scores[player] = {name: new_score() for name in names + totals} if names else {}

    def scores(self, player, hardware):
        """Those that a run on this machine counts in."""
        names = [hardware.name, _ALL, *([_COMMON] if hardware in self._common else [])]
        return [score for name, score in self._scores[player].items() if name in names]

    def show(self, measure, seeds):
        for player, scores in self._scores.items():
            if scores:
                rows = {name: score.cells() for name, score in scores.items()}
                print_table(f"{measure}, {player.name}, {span(seeds)}", rows)
