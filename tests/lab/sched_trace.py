"""Reads from the kernel's scheduler trace who had the CPU while a busy process did not."""

import re
from collections.abc import Iterator
from typing import NamedTuple

IDLE = 0
_ENTRIES = re.compile(r"entries-in-buffer/entries-written: (\d+)/(\d+)")
_EVENT = re.compile(
    r"\[(?P<cpu>\d+)\] \S+ +(?P<time>[\d.]+): "
    r"(?:sched_switch: .* prev_pid=(?P<leaves>\d+) .* next_pid=(?P<enters>\d+) "
    r"|sched_migrate_task: .* pid=(?P<moves>\d+) .* dest_cpu=(?P<to>\d+))"
)


class Wait(NamedTuple):
    start: float
    end: float
    behind: int
    """The task that ran on its CPU instead."""

    def seconds_within(self, start: float, end: float) -> float:
        return max(0.0, min(self.end, end) - max(self.start, start))


def waits_of(pid: int, trace: str) -> Iterator[Wait]:
    """The process must never sleep."""
    kept, written = _ENTRIES.search(trace).groups()
    assert kept == written, f"the trace has only {kept} of its {written} events"
    running, its_cpu, since = {}, None, 0.0
    for event in _EVENT.finditer(trace):
        cpu, now = int(event["cpu"]), float(event["time"])
        if (behind := running.get(its_cpu, pid)) not in (pid, IDLE):
            yield Wait(since, now, behind)
        since = now
        if event["enters"]:
            running[cpu] = int(event["enters"])
            if pid in (int(event["leaves"]), running[cpu]):
                its_cpu = cpu
        elif int(event["moves"]) == pid:
            its_cpu = int(event["to"])
