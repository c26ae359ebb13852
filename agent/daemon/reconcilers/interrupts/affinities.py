"""One pass over /proc/irq. It blocks."""

import errno
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.daemon.containers.container import RemainingInterrupts
from agent.daemon.reconcilers.interrupts import irqbalance
from agent.daemon.reconcilers.passes import Originals
from agent.daemon.system.host_files import HostFiles
from agent.rules.glob import glob_matches
from agent.rules.model import IrqAffinity
from agent.text import describe_error, printable, quoted
from topology.cpuset import CpuSet, format_list, parse_list, union
from topology.machine import Level, Machine

FOLDER = "/proc/irq"
DEFAULT = f"{FOLDER}/default_smp_affinity"
# Managed and per-CPU interrupts give EIO on older kernels, and have a read-only file on newer ones.
_FIXED = (errno.EPERM, errno.EIO, errno.EACCES)


class Holder(NamedTuple):
    """A container whose CPUs are to be free of interrupts."""

    exclusive: CpuSet
    held: CpuSet
    irq_affinity: IrqAffinity | None
    housekeeping: bool


class Wanted(NamedTuple):
    holders: Mapping[str, Holder]
    machine: Machine
    claimable: Sequence[str]


@dataclass(slots=True)
class Outcome:
    wanted: Wanted | None = None
    """None until all of it has been written."""
    banned: CpuSet | None = None
    """The CPUs of which irqbalance has been told."""
    claims: dict[int, CpuSet] = field(default_factory=dict)
    fixed: dict[int, CpuSet] = field(default_factory=dict)
    """The interrupts that refused to move, with their affinities. They are not tried again."""
    remaining: dict[str, RemainingInterrupts] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)


def run_pass(host: HostFiles, wanted: Wanted, last: Outcome | None, originals: Originals) -> Outcome:
    return _Pass(host, wanted, last or Outcome(), originals).run()


def place_for(original: CpuSet, open_cpus: CpuSet, node_cpus: CpuSet) -> CpuSet:
    """Keep what is left of its CPUs, unless that would take it off its device's NUMA node."""
    left, local = original & open_cpus, node_cpus & open_cpus
    if local and original & node_cpus and not left & node_cpus:
        return local
    return left or local or open_cpus


def format_mask(cpus: CpuSet) -> str:
    """The kernel takes words of 32 bits, and refuses more of them than it has CPUs for."""
    words = [f"{cpus >> shift & 0xFFFFFFFF:08x}" for shift in range(0, cpus.bit_length(), 32)]
    return ",".join(reversed(words)).lstrip("0")


def _parse_mask(text: str) -> CpuSet:
    return int(text.replace(",", ""), 16)


def _is_usable(key: str, original: str) -> bool:
    """A damaged record must not stop every pass."""
    try:
        if key.startswith(irqbalance.INTERRUPTS):
            return all(number >= 0 for number in irqbalance.parse_interrupts(original))
        return (parse_list if key.endswith("_list") else _parse_mask)(original) >= 0
    except ValueError:
        return False


def _affinity_file(number: int) -> str:
    return f"{FOLDER}/{number}/smp_affinity_list"


class _Pass:
    def __init__(self, host: HostFiles, wanted: Wanted, last: Outcome, originals: Originals) -> None:
        self._host = host
        self._wanted = wanted
        self._last = last
        self._originals = originals
        self._outcome = Outcome()
        self._quiet = {key: holder.held & ~self._spared(holder) for key, holder in wanted.holders.items()}
        self._closed = union(self._quiet.values())
        self._open = wanted.machine.cpus & ~self._closed
        self._descriptions: dict[int, list[str]] = {}
        self._invited: dict[str, set[int]] = {}

    def run(self) -> Outcome:
        outcome, originals = self._outcome, self._originals
        for key, value in list(originals.values.items()):
            if not _is_usable(key, value):
                originals.forget(key)
        affinities = self._read_affinities()
        self._find_claims(list(affinities))
        changed = (self._wanted, outcome.claims) != (self._last.wanted, self._last.claims)
        # First, so that irqbalance does not undo the moves.
        self._tell_irqbalance()
        self._set_default(affinities)
        for number, cpus in affinities.items():
            affinities[number] = self._steer(number, cpus, changed)
        present = {_affinity_file(number) for number in affinities}
        for key in list(originals.values):
            if key.startswith(FOLDER) and key != DEFAULT and key not in present:
                originals.forget(key)
        outcome.remaining = {key: self._remaining(key, affinities) for key in self._quiet}
        outcome.wanted = None if originals.waits or outcome.faults else self._wanted
        return outcome

    def _tell_irqbalance(self) -> None:
        outcome = self._outcome
        try:
            irqbalance.ban_cpus(self._host, self._closed, self._closed != self._last.banned, self._originals)
            outcome.banned = self._closed
        except OSError as error:
            outcome.faults.append(f"irqbalance could not be told of the quiet CPUs ({describe_error(error)})")
        try:
            irqbalance.ban_interrupts(self._host, outcome.claims, self._originals)
        except OSError as error:
            outcome.faults.append(f"irqbalance could not be told of the claims ({describe_error(error)})")

    def _spared(self, holder: Holder) -> CpuSet:
        first = holder.exclusive & -holder.exclusive if holder.housekeeping else 0
        return first and union(
            zone.cpus for zone in self._wanted.machine.zones[Level.CORE] if zone.cpus & first
        )

    def _read_affinities(self) -> dict[int, CpuSet]:
        affinities = {}
        for number in sorted(int(name) for name in self._host.names(FOLDER) if name.isdecimal()):
            with suppress(FileNotFoundError):
                affinities[number] = parse_list(self._host.read(_affinity_file(number)))
        return affinities

    def _optional(self, path: str) -> str:
        try:
            return self._host.read(path)
        except OSError:
            return ""

    def _actions(self, number: int) -> str:
        """Return the names of its handlers; empty if no driver uses it."""
        return self._optional(f"/sys/kernel/irq/{number}/actions")

    def _matches(self, number: int, patterns: Sequence[str]) -> bool:
        """A pattern is for its number, one of its handlers, or its description in /proc/interrupts."""
        if number not in self._descriptions:
            actions = self._actions(number).split(",")
            chip, line, name = (
                self._optional(f"/sys/kernel/irq/{number}/{file}") for file in ("chip_name", "hwirq", "name")
            )
            self._descriptions[number] = [str(number), *actions, f"{chip} {line}-{name} {', '.join(actions)}"]
        return any(glob_matches(pattern, text) for pattern in patterns for text in self._descriptions[number])

    def _find_claims(self, numbers: Sequence[int]) -> None:
        claims = self._outcome.claims
        for key, holder in self._wanted.holders.items():
            if not (rule := holder.irq_affinity):
                continue
            for pattern in rule.claim:
                matched = [number for number in numbers if self._matches(number, [pattern])]
                allowed = [number for number in matched if self._matches(number, self._wanted.claimable)]
                if not allowed or allowed != matched:
                    cause = (
                        "interrupts that quiet.claimableInterrupts leaves out" if matched else "no interrupt"
                    )
                    warning = f"irq-affinity: the claim {quoted(pattern)} matches {cause}"
                    self._outcome.warnings.setdefault(key, []).append(warning)
                for number in allowed:
                    if not (rule.mask_wins and self._matches(number, rule.mask)):
                        claims[number] = claims.get(number, 0) | holder.exclusive
                        self._invited.setdefault(key, set()).add(number)

    def _set_default(self, affinities: Mapping[int, CpuSet]) -> None:
        originals, text = self._originals, self._host.read(DEFAULT)
        current, original = _parse_mask(text), _parse_mask(originals.values.get(DEFAULT, text))
        if current != original:
            for number, cpus in affinities.items():
                if cpus == current and number not in self._last.fixed:
                    # It has appeared since, and would have had the original default.
                    originals.keep(_affinity_file(number), format_list(original))
        if original & self._closed:
            target = original & ~self._closed if original & self._open else self._open
            if originals.keep(DEFAULT, text) and target != current:
                self._host.write(DEFAULT, format_mask(target))
        elif DEFAULT in originals.values:
            if current != original:
                self._host.write(DEFAULT, originals.values[DEFAULT])
            originals.forget(DEFAULT)

    def _steer(self, number: int, current: CpuSet, changed: bool) -> CpuSet:
        """Return its affinity afterwards."""
        path, originals, claim = _affinity_file(number), self._originals, self._outcome.claims.get(number)
        if self._last.fixed.get(number) == current:
            self._outcome.fixed[number] = current
            return current
        # A place that irqbalance has chosen among the open CPUs is left alone.
        misplaced = current != claim if claim else current & self._closed
        if not (misplaced or (path in originals.values and (changed or not self._closed))):
            return current
        original = parse_list(originals.values[path]) if path in originals.values else current
        target = claim or self._place(number, original)
        if target != original and not originals.keep(path, format_list(original)):
            return current
        try:
            if target != current:
                self._host.write(path, format_list(target))
        except OSError as error:
            if error.errno in _FIXED:
                self._outcome.fixed[number] = current
                originals.forget(path)
            elif error.errno != errno.ENOENT:
                self._outcome.faults.append(
                    f"interrupt {number} could not be moved ({describe_error(error)})"
                )
            return current
        if target == original:
            originals.forget(path)
        return target

    def _place(self, number: int, original: CpuSet) -> CpuSet:
        machine = self._wanted.machine
        if not original & self._closed and original & machine.cpus:
            return original
        text = self._optional(f"{FOLDER}/{number}/node")
        node = machine.nodes.get(int(text)) if text.isdecimal() else None
        # CPUs that were isolated at boot get no interrupt that they did not have.
        open_cpus = self._open & ~(machine.isolated & ~original) or self._open
        return place_for(original, open_cpus, node.cpus if node else 0)

    def _remaining(self, key: str, affinities: Mapping[int, CpuSet]) -> RemainingInterrupts:
        movable, fixed, invited = [], [], []
        for number, cpus in affinities.items():
            if cpus & self._quiet[key]:
                actions = self._actions(number)
                name = f"{number} ({printable(actions)})" if actions else str(number)
                if number in self._invited.get(key, ()):
                    invited.append(name)
                elif number not in self._outcome.fixed:
                    movable.append(name)
                elif actions and self._delivered_to(number, cpus) & self._quiet[key]:
                    fixed.append(name)
        return RemainingInterrupts(tuple(movable), tuple(fixed), tuple(invited))

    def _delivered_to(self, number: int, affinity: CpuSet) -> CpuSet:
        return parse_list(self._optional(f"{FOLDER}/{number}/effective_affinity_list")) or affinity
