"""Tells irqbalance, through its socket, which CPUs and interrupts to leave alone. It forgets at a restart.

Each command makes irqbalance skip a round, so a ban is sent only if it has changed or is lost.
"""

import errno
import re
from collections.abc import Callable, Collection
from contextlib import suppress

from agent.daemon.reconcilers.passes import Originals
from agent.daemon.system.host_files import HostFiles
from topology.cpuset import CpuSet, format_list

FOLDER = "/run/irqbalance"
_CPUS, INTERRUPTS = "irqbalance-cpus:", "irqbalance-interrupts:"
"""The keys of the originals begin so, and end in the socket's name."""
_BANNED_CPUS = re.compile(r"BANNED ([0-9a-f][0-9a-f,]*)")
_BANNED_INTERRUPT = re.compile(r"IRQ (\d+) ")
_LONGEST_COMMAND = 499
"""irqbalance 1.9.4 cuts a longer one short, and obeys what is left."""


def ban_cpus(host: HostFiles, cpus: CpuSet, changed: bool, originals: Originals) -> None:
    """A ban replaces the earlier one, and shows only after the next scan."""

    def ban(path: str, key: str) -> None:
        shown, _ = _setup(host, path)
        if cpus and not originals.keep(key, f"{shown:x}"):
            return
        original = int(originals.values[key], 16)
        # It can show more than it was told: it also bans CPUs that are too hot.
        if changed or ((original | cpus) & ~shown if cpus else shown != original):
            host.ask(path, _checked(f"settings cpus {format_list(original | cpus) or 'NULL'}"))
        if not cpus and shown == original:
            # Any sooner, the next container would take our own ban for the original.
            originals.forget(key)

    _tell_each(host, _CPUS, bool(cpus), originals, ban)


def ban_interrupts(host: HostFiles, numbers: Collection[int], originals: Originals) -> None:
    """A ban replaces the earlier one, that of --banirq too, and shows at once."""

    def ban(path: str, key: str) -> None:
        _, shown = _setup(host, path)
        if numbers and not originals.keep(key, _format_interrupts(shown)):
            return
        original = parse_interrupts(originals.values[key])
        if shown != (wanted := original.union(numbers)):
            host.ask(path, _checked(f"settings ban irqs {_format_interrupts(wanted)}"))
        if not numbers:
            originals.forget(key)

    _tell_each(host, INTERRUPTS, bool(numbers), originals, ban)


def parse_interrupts(text: str) -> set[int]:
    return set() if text == "NONE" else set(map(int, text.split()))


def _format_interrupts(numbers: Collection[int]) -> str:
    """A 0 must come first: anywhere else irqbalance takes it for the end."""
    return " ".join(map(str, sorted(numbers))) or "NONE"


def _tell_each(
    host: HostFiles, prefix: str, in_use: bool, originals: Originals, ban: Callable[[str, str], None]
) -> None:
    """Call `ban` with the socket and the key of each irqbalance that is to have a ban of ours, or has one."""
    running = []
    for name in _sockets(host):
        key = prefix + name
        # A killed irqbalance leaves its socket behind.
        with suppress(ConnectionRefusedError, FileNotFoundError):
            if in_use or key in originals.values:
                ban(f"{FOLDER}/{name}", key)
            running.append(key)
    for key in list(originals.values):
        if key.startswith(prefix) and key not in running:
            originals.forget(key)


def _sockets(host: HostFiles) -> list[str]:
    try:
        return sorted(name for name in host.names(FOLDER) if name.endswith(".sock"))
    except FileNotFoundError:
        return []


def _setup(host: HostFiles, path: str) -> tuple[CpuSet, set[int]]:
    """Return the CPUs and the interrupts that it bans."""
    answer = host.ask(path, "setup")
    found = _BANNED_CPUS.search(answer)
    if found is None:
        raise OSError(errno.EPROTO, f"{path} does not say which CPUs are banned")
    return int(found[1].replace(",", ""), 16), set(map(int, _BANNED_INTERRUPT.findall(answer)))


def _checked(command: str) -> str:
    if len(command) > _LONGEST_COMMAND:
        raise OSError(errno.E2BIG, "the list is too long for its socket")
    return command
