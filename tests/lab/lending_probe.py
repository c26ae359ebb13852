"""Runs in the guest: plays a service and batch work in their containers' cgroups, and prints JSON."""

import json
import os
import signal
import sys
import time
from itertools import pairwise
from pathlib import Path

PERIOD_SECONDS, WORK_SECONDS = 0.01, 0.002
SETTLING_SECONDS = 1


def join(cgroup: Path, cpu: int) -> None:
    """The emulator runs one CPU at a time, so a second busy one would stretch every wait."""
    (cgroup / "cgroup.procs").write_text("0")
    os.sched_setaffinity(0, {cpu})


def start_spinner(cgroup: Path, cpu: int) -> int:
    if child := os.fork():
        return child
    join(cgroup, cpu)
    while True:
        pass


def used_seconds(cgroup: Path) -> float:
    return int((cgroup / "cpu.stat").read_text().split()[1]) / 1e6


def serve(requests: int) -> list[float]:
    """Return how long each request waited for the CPU, in seconds, by the kernel's own count."""
    schedstat, waited = os.open("/proc/self/schedstat", os.O_RDONLY), []
    for _ in range(requests + 1):
        time.sleep(PERIOD_SECONDS - WORK_SECONDS)
        end = time.thread_time() + WORK_SECONDS
        while time.thread_time() < end:
            pass
        waited.append(int(os.pread(schedstat, 100, 0).split()[1]) / 1e9)
    return [after - before for before, after in pairwise(waited)]


def main(service: Path, batch: Path, cpu: int, spinners: int, requests: int) -> None:
    children = [start_spinner(batch, cpu) for _ in range(spinners)]
    try:
        join(service, cpu)
        time.sleep(SETTLING_SECONDS)
        began, own, borrowed = time.monotonic(), time.thread_time(), used_seconds(batch)
        waits = serve(requests)
        idle = time.monotonic() - began - (time.thread_time() - own)
        print(json.dumps({"waits": waits, "idle": idle, "borrowed": used_seconds(batch) - borrowed}))
    finally:
        for child in children:
            os.kill(child, signal.SIGKILL)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), *map(int, sys.argv[3:]))
