"""One pass over the partitions: the writes, in the order that the kernel needs. It blocks."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import NamedTuple

from agent.daemon.reconcilers.cpuset.ownership import Ownership
from agent.daemon.reconcilers.passes import Originals
from agent.text import describe_error
from cgroups.errors import Absent, NoController
from cgroups.files import Tree
from cgroups.partitions import MEMBER, Partition, PartitionFiles
from cgroups.paths import Parts
from topology.cpuset import CpuSet, format_list

_NO_PARTITIONS = "this kernel has no cpuset.cpus.exclusive, which came with Linux 6.7"
_NOT_PERMITTED = "not permitted"


class Wanted(NamedTuple):
    cpus: CpuSet
    """The partition's CPUs after this pass."""
    planned: CpuSet
    """Those that it is to have later. They are put in the record now, so that its start need not wait."""
    kind: str


class Outcome(NamedTuple):
    partition: Partition | None = None
    """As read back."""
    fault: str = ""


class Outcomes(NamedTuple):
    by_cgroup: dict[Parts, Outcome]
    leftover: str
    """Why something that is no longer wanted could not be undone."""


def run_pass(
    tree: Tree, wanted: Mapping[Parts, Wanted], settled: Collection[Parts], originals: Originals
) -> Outcomes:
    """The partitions in `settled` are known to be right, and are not read."""
    ours = Ownership(tree, originals)
    leftover = _withdraw(tree, wanted, ours)
    outcomes = {}
    for parts, each in wanted.items():
        if parts not in settled:
            try:
                outcomes[parts] = _establish(tree, parts, each, ours)
            except Absent:
                outcomes[parts] = Outcome(fault="its cgroup is not there" if each.cpus else "")
            except OSError as error:
                fault = _NO_PARTITIONS if isinstance(error, NoController) else describe_error(error)
                outcomes[parts] = Outcome(fault=fault)
    return Outcomes(outcomes, leftover)


def _chain(parts: Parts) -> list[Parts]:
    """Return its ancestors below the root from the top down, and itself."""
    return [parts[:depth] for depth in range(1, len(parts) + 1)]


def _withdraw(tree: Tree, wanted: Mapping[Parts, Wanted], ours: Ownership) -> str:
    """Dissolve and shrink, from the bottom up. A CPU must leave its old chain before it joins another."""
    faults = _dissolve_partitions(tree, wanted, ours)
    _shrink_lists(tree, wanted, ours, faults)
    return next((f"{parts[-1]}: {describe_error(error)}" for parts, error in faults.items()), "")


def _dissolve_partitions(tree: Tree, wanted: Mapping[Parts, Wanted], ours: Ownership) -> dict[Parts, OSError]:
    """Dissolve those that keep none of their CPUs, and return the failures."""
    faults = {}
    added = ours.lists()
    for parts in ours.partitions():
        if parts in wanted and wanted[parts].cpus & added.get(parts, 0):
            continue
        try:
            with suppress(Absent, NoController):
                if (files := PartitionFiles(tree, parts)).state() != MEMBER:
                    files.set_state(MEMBER)
            if parts not in wanted:
                ours.disown_partition(parts)
        except OSError as error:
            faults[parts] = error
    return faults


def _shrink_lists(
    tree: Tree, wanted: Mapping[Parts, Wanted], ours: Ownership, faults: dict[Parts, OSError]
) -> None:
    """Take the CPUs that no partition needs out of the exclusive lists. Failures are added to `faults`."""
    needed: dict[Parts, CpuSet] = {}
    for parts, each in wanted.items():
        for level in _chain(parts):
            needed[level] = needed.get(level, 0) | each.cpus | each.planned
    added = ours.lists()
    for parts in sorted(added, key=len, reverse=True):
        if surplus := added[parts] & ~needed.get(parts, 0):
            try:
                with suppress(Absent, NoController):
                    if (listed := (files := PartitionFiles(tree, parts)).exclusive()) & surplus:
                        files.set_exclusive(listed & ~surplus)
                # Above a failure the mark must stay, so that the next agent finds what is left.
                if not any(parts in _chain(stuck) for stuck in faults):
                    ours.shrink_list(parts, added[parts] & ~surplus)
            except OSError as error:
                faults[parts] = error


def _establish(tree: Tree, parts: Parts, wanted: Wanted, ours: Ownership) -> Outcome:
    chain = {level: PartitionFiles(tree, level) for level in _chain(parts)}
    own, listed = chain[parts], dict.fromkeys(chain, 0)
    for level, files in chain.items():
        # Until the container starts, its cgroup may be missing, or lack the controller.
        with suppress(*(() if wanted.cpus else (Absent, NoController))):
            listed[level] = files.exclusive()
    # A list that its cgroup has before it is recorded is from an agent that left neither record nor marks.
    inherited = 0 if ours.has_partition(parts) else listed[parts]
    cpus = wanted.cpus | wanted.planned
    saved = [ours.record_list(level, cpus & ~listed[level] | inherited & listed[level]) for level in chain]
    if not (ours.record_partition(parts) and all(saved) and wanted.cpus):
        return Outcome(own.partition() if listed[parts] else None)
    marked = ours.is_marked(parts)
    for level, files in chain.items():
        value = wanted.cpus if level == parts else listed[level] | wanted.cpus
        if value != listed[level] or not marked:
            ours.mark(level)
        if value != listed[level]:
            try:
                files.set_exclusive(value)
            except (Absent, NoController):
                raise
            except OSError as error:
                fault = (
                    f"{level[-1]} refuses the exclusive CPUs {format_list(value)} ({describe_error(error)})"
                )
                return _give_up(own, fault)
    return _activate(own, Partition(wanted.cpus, wanted.kind))


def _activate(own: PartitionFiles, wanted: Partition) -> Outcome:
    found = own.partition()
    if found == wanted:
        return Outcome(found)
    if (found is None or found.cpus != wanted.cpus) and own.state() != MEMBER:
        # One that is invalid, or has lost CPUs, does not recover by itself.
        own.set_state(MEMBER)
    own.set_state(wanted.kind)
    found = own.partition()
    if found == wanted:
        return Outcome(found)
    if found:
        return _give_up(own, f"the kernel grants it only the CPUs {format_list(found.cpus)}")
    state = own.state()
    advice = "; the agent needs CAP_SYS_ADMIN" if _NOT_PERMITTED in state else ""
    return _give_up(own, f'the kernel says "{state}"{advice}')


def _give_up(own: PartitionFiles, fault: str) -> Outcome:
    """A partition of the wrong CPUs would confine the container to those."""
    if own.state() != MEMBER:
        own.set_state(MEMBER)
    return Outcome(fault=fault)
