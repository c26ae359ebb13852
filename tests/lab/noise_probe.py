"""Runs in the guest: loads the host, and prints as JSON what the scheduler did to one process meanwhile."""

import json
import os
import re
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

TRACE = Path("/sys/kernel/tracing/instances/noise")
PF_KTHREAD = 0x00200000
SPREAD_SECONDS = 3


def kernel_threads() -> set[int]:
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(FileNotFoundError, ProcessLookupError):
            if int(stat.read_text().rpartition(")")[2].split()[6]) & PF_KTHREAD:
                found.add(int(stat.parent.name))
    return found


def counters(pid: int) -> dict:
    waited = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])
    switches = re.search(r"nonvoluntary_ctxt_switches:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return {"time": time.monotonic(), "waited": waited / 1e9, "switches": int(switches[1])}


def start_spinning(count: int, children: list[int]) -> None:
    """They all begin together, since a fork on a busy guest takes seconds."""
    go, tell = os.pipe()
    for _ in range(count):
        if not (child := os.fork()):
            os.read(go, 1)
            while True:
                pass
        children.append(child)
    os.write(tell, bytes(count))


def main(pid: int, processes: int, samples: int, seconds: int) -> None:
    threads, children = kernel_threads(), []
    TRACE.mkdir()
    try:
        (TRACE / "trace_clock").write_text("mono")
        (TRACE / "set_event").write_text("sched:sched_switch\nsched:sched_migrate_task\n")
        start_spinning(processes, children)
        readings = []
        for pause in (SPREAD_SECONDS, *[seconds] * samples):
            time.sleep(pause)
            readings.append(counters(pid))
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)
        (TRACE / "tracing_on").write_text("0")
        trace = (TRACE / "trace").read_text(errors="replace")
        TRACE.rmdir()
    print(json.dumps({"readings": readings, "trace": trace, "kernel_threads": [*threads | kernel_threads()]}))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
