"""What the kernel has counted for a process."""

import time
from pathlib import Path


def cpu_seconds(pid):
    """All threads, ended ones included, to the nanosecond."""
    return time.clock_gettime(~pid << 3 | 2)  # Linux's id for another process's CPU clock


def resident_mb(pid, field="VmRSS"):
    """In millions of bytes. VmHWM is the peak."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status[field].split()[0]) * 1024 / 1e6
