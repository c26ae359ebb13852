"""How busy each CPU is, and how many device interrupts it takes. Both meters block."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping

from agent.daemon.system.host_files import CPU_TIMES, HostFiles

INTERRUPTS = "/sys/kernel/irq"
"""The counts of /proc/interrupts, which runtimes hide from containers."""
_NOT_DEVICES = ("IPI", "arch_timer", "arm-pmu", "riscv-timer")
"""x86 gives these no number."""
_TICKS = os.sysconf("SC_CLK_TCK")


class BusyMeter:
    def __init__(self, host: HostFiles) -> None:
        self._host = host
        self._unused: dict[int, int] = {}
        self._at = 0.0

    def read(self, now: float) -> Mapping[int, float]:
        """Return each CPU's busy share since the last call; nothing if that is not known."""
        before, ticks = self._unused, (now - self._at) * _TICKS
        try:
            self._unused = _unused_ticks(self._host.read(CPU_TIMES))
        except (OSError, ValueError, IndexError):
            self._unused = {}
        self._at = now
        return {
            cpu: round(min(max(1 - (unused - before[cpu]) / ticks, 0.0), 1.0), 3)
            for cpu, unused in self._unused.items()
            if cpu in before and ticks > 0
        }


def _unused_ticks(text: str) -> dict[int, int]:
    """Add up idle, iowait and steal. The kernel times those exactly, but only samples the busy states."""
    rows = (line.split() for line in text.splitlines()[1:] if line.startswith("cpu"))
    return {int(row[0][3:]): int(row[4]) + int(row[5]) + int(row[8]) for row in rows}


class InterruptMeter:
    def __init__(self, host: HostFiles) -> None:
        self.rates: Mapping[int, float] | None = None
        """Interrupts a second by CPU, between the last two reads. A CPU that took none is left out."""
        self._host = host
        self._counts: dict[str, str] = {}
        self._at = 0.0

    def forget(self) -> None:
        self.rates, self._counts = None, {}

    def read(self, now: float) -> Iterator[None]:
        """Yield after each interrupt, since there can be thousands."""
        try:
            numbers = self._host.names(INTERRUPTS)
        except OSError:
            numbers = []
        counts: dict[str, str] = {}
        taken: Counter[int] = Counter()
        for number in numbers:
            try:
                counts[number] = text = self._host.read(f"{INTERRUPTS}/{number}/per_cpu_count")
                before = self._counts.get(number, text)
                if text != before and self._host.read(f"{INTERRUPTS}/{number}/actions") not in _NOT_DEVICES:
                    taken.update(_growth(before, text))
            except (OSError, ValueError):
                pass  # Its device has just gone.
            yield
        known = counts and self._counts and now > self._at
        self.rates = {cpu: count / (now - self._at) for cpu, count in taken.items()} if known else None
        self._counts, self._at = counts, now


def _growth(before: str, after: str) -> dict[int, int]:
    """A count falls when it wraps, or when its number goes to another device."""
    pairs = enumerate(zip(before.split(","), after.split(","), strict=True))
    return {cpu: max(int(new) - int(old), 0) for cpu, (old, new) in pairs if old != new}
