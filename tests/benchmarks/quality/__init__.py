"""How well containers are placed, judged from their CPUs and memory nodes alone: `make quality`."""

from tests.benchmarks.quality.planted import Run, settled

__all__ = ["Run", "settled"]
