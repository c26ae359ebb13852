"""Names what most likely holds a container back."""

from agent.daemon.monitors.usage.container_meter import Sample
from agent.daemon.monitors.usage.neighbours import Sharers

NOTABLE_LOSS = 0.05
"""A share of the time."""
FULL = 0.85
"""The share of its cpuset's time for which it has work. Interrupts and a hypervisor can take the rest."""
NOTABLE_NEIGHBOUR = 50
"""Thousandths of a CPU."""
NOTABLE_REMOTE = 0.25
NOTABLE_REMOTE_BYTES = 16 << 20
"""A small container's pages are mostly its program's files, which lie where they were first read."""


def likely_cause(sample: Sample, sharers: Sharers, is_agent: bool) -> str:
    wait, queued = sample.cpu_wait or 0, sample.cpu_queued or 0
    if (sample.throttled or 0) >= max(wait, NOTABLE_LOSS):
        return "quota"
    if queued >= max(wait, NOTABLE_LOSS) and _fills_its_cpus(sample):
        return "cpus"
    if wait >= NOTABLE_LOSS:
        to_blame = sharers.busiest >= NOTABLE_NEIGHBOUR and sharers.total >= _cpu_taken(sample) / 2
        return "neighbours" if to_blame else "host"
    # Pinning turns the throttling of short bursts into such waits, which must not read as a cure.
    if queued >= NOTABLE_LOSS:
        return "threads"
    remote = (sample.remote_memory or 0) >= NOTABLE_REMOTE and sample.remote_bytes >= NOTABLE_REMOTE_BYTES
    # The agent leaves its pages behind when it goes to the reserved CPUs. It is nearly idle, so that is free.
    return "memory" if remote and not is_agent else ""


def _fills_its_cpus(sample: Sample) -> bool:
    """It nearly always has work for each of them, and gets at least twice as much of them as strangers do."""
    busy, wait = sample.cpu_use / 1000 / max(sample.cpus.bit_count(), 1), sample.cpu_wait or 0
    return busy + wait >= FULL and busy >= 2 * wait


def _cpu_taken(sample: Sample) -> float:
    """Return the least that strangers must have used to make it wait so long, in thousandths of a CPU."""
    # The wait is a mean over the CPUs that it was active on, and its use needed at least this many.
    return (sample.cpu_wait or 0) * max(sample.cpu_use, 1000)
