"""What the kernel said at the end of a run, and what counts as worse than with no plugin."""

from collections.abc import Iterator
from dataclasses import dataclass

from topology.cpuset import format_list, mask_of

# Every fault that a scenario looks for costs at least three times as much. All else is judged exactly.
REFAULT_TOLERANCE_MIB = 32
REMOTE_TOLERANCE_MIB = 32


@dataclass(frozen=True)
class Reading:
    """One running container."""

    cpus: set[int]
    mems: set[int]
    quota: float
    """In CPUs, or infinite. So is `pod_quota`."""
    pod_quota: float
    refaulted_mib: float
    anonymous_mib: dict[int, float]
    """On each node."""
    runs_on: set[int]
    """The nodes of the CPUs that its process may use."""
    whole_cpus: int = 0
    """How many exclusive CPUs it is due, by the last size that the runtime accepted."""
    filled_on: int | None = None
    """The node where it was made to put its pages."""
    bound_to: set[int] | None = None
    """If it asked to be bound, the memory nodes that it must keep."""

    @property
    def is_exclusive(self) -> bool:
        return len(self.cpus) == self.whole_cpus

    @property
    def remote_mib(self) -> float:
        return self._outside(self.runs_on)

    @property
    def strayed_mib(self) -> float:
        """Neither near its CPUs, nor where it put them."""
        return self._outside(self.runs_on | {self.filled_on})

    def _outside(self, nodes: set) -> float:
        return sum(mib for node, mib in self.anonymous_mib.items() if node not in nodes)


@dataclass(frozen=True)
class Outcome:
    kills: int
    """By the kernel's OOM killer, anywhere in the guest."""
    containers: dict[str, Reading]
    """Only those that still run."""

    def lost_cpus(self, name: str, of: set[int]) -> set[int]:
        """Those that a container lacks, although no running exclusive container has them."""
        if self.containers[name].is_exclusive:
            return set()
        closed = (each.cpus for each in self.containers.values() if each.is_exclusive)
        return of.difference(self.containers[name].cpus, *closed)


def harms(off: Outcome, on: Outcome) -> list[str]:
    """Each way in which the run with nearfar was worse than the one with no plugin."""
    found = [f"the kernel killed {on.kills} processes, not {off.kills}"] if on.kills > off.kills else []
    for name, before in off.containers.items():
        if name not in on.containers:
            found.append(f"{name} has ended")
            continue
        if lost := on.lost_cpus(name, before.cpus):
            found.append(f"{name} lacks the CPUs {_listed(lost)}, which no exclusive container is due")
        found += [f"{name} {harm}" for harm in _harms_to_one(before, on.containers[name])]
    return found


def _harms_to_one(off: Reading, on: Reading) -> Iterator[str]:
    if len(on.cpus) < on.whole_cpus:
        yield f"has {len(on.cpus)} of its {on.whole_cpus} CPUs"
    if on.quota < off.quota:
        yield f"has a quota of {on.quota:g} CPUs, not {off.quota:g}"
    if on.pod_quota < off.pod_quota:
        yield f"is in a pod with a quota of {on.pod_quota:g} CPUs, not {off.pod_quota:g}"
    if lost := (off.mems if on.bound_to is None else on.bound_to) - on.mems:
        yield f"lacks the memory nodes {_listed(lost)}"
    if on.refaulted_mib > off.refaulted_mib + REFAULT_TOLERANCE_MIB:
        yield f"read {on.refaulted_mib:.0f} MiB of its page cache again, not {off.refaulted_mib:.0f}"
    if on.remote_mib > off.remote_mib + REMOTE_TOLERANCE_MIB:
        yield f"has {on.remote_mib:.0f} MiB of remote pages, not {off.remote_mib:.0f}"
    elif on.strayed_mib > off.strayed_mib + REMOTE_TOLERANCE_MIB:
        yield f"had {on.strayed_mib:.0f} MiB moved to a node where it does not run"


def table(off: Outcome, on: Outcome) -> str:
    rows = [("", "", "kills", "CPUs", "mems", "quota", "pod's", "refaulted", "remote", "MiB by node")]
    for name in off.containers:
        for run, outcome in (("no plugin", off), ("nearfar", on)):
            rows.append((name, run, str(outcome.kills), *_cells(outcome.containers.get(name))))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _cells(reading: Reading | None) -> tuple[str, ...]:
    if reading is None:
        return ("ended", *[""] * 6)
    return (
        _listed(reading.cpus),
        _listed(reading.mems),
        f"{reading.quota:g}",
        f"{reading.pod_quota:g}",
        f"{reading.refaulted_mib:.0f} MiB",
        f"{reading.remote_mib:.0f} MiB",
        " ".join(f"{mib:.0f}" for mib in reading.anonymous_mib.values()),
    )


def _listed(numbers: set[int]) -> str:
    return format_list(mask_of(numbers))
