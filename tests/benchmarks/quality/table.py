"""Shares, and the plain tables that show them."""

from dataclasses import dataclass

_NAME_WIDTH = 42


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
