"""Tells irqbalance, through its socket, which CPUs and interrupts to leave alone. It forgets at a restart."""

import errno
import re
from collections.abc import Collection
from contextlib import suppress

from agent.daemon.reconcilers.passes import Originals
from agent.daemon.system.host_files import HostFiles
from topology.cpuset import CpuSet, format_list

FOLDER = "/run/irqbalance"
_BAN = re.compile(r"BANNED ([0-9a-f][0-9a-f,]*)")
_CPUS, _INTERRUPTS = "irqbalance-cpus:", "irqbalance-interrupts:"


def set_bans(
    host: HostFiles, cpus: CpuSet, interrupts: Collection[int], changed: bool, originals: Originals
) -> None:
    """Each command makes irqbalance start afresh, so a ban is sent only if it has changed or is lost."""
    running = []
    for name in _sockets(host):
        # A killed irqbalance leaves its socket behind.
        with suppress(ConnectionRefusedError, FileNotFoundError):
            if _ban_cpus(host, name, cpus, changed, originals):
                _ban_interrupts(host, name, interrupts, originals)
            running.append(name)
    for key in list(originals.values):
        if key.startswith((_CPUS, _INTERRUPTS)) and key.partition(":")[2] not in running:
            originals.forget(key)


def _sockets(host: HostFiles) -> list[str]:
    try:
        return sorted(name for name in host.names(FOLDER) if name.endswith(".sock"))
    except FileNotFoundError:
        return []


def _ban_cpus(host: HostFiles, name: str, cpus: CpuSet, changed: bool, originals: Originals) -> bool:
    """Tell whether it was sent. A ban replaces the earlier one, and shows only after the next scan."""
    key, path = _CPUS + name, f"{FOLDER}/{name}"
    if not cpus and key not in originals.values:
        return False
    found = _BAN.search(host.ask(path, "setup"))
    if found is None:
        raise OSError(errno.EPROTO, f"{path} does not say which CPUs are banned")
    shown = int(found[1].replace(",", ""), 16)
    if cpus and not originals.keep(key, f"{shown:x}"):
        return False
    original = int(originals.values[key], 16)
    if sends := changed or shown != original | cpus:
        host.ask(path, f"settings cpus {format_list(original | cpus) or 'NULL'}")
    if not cpus and shown == original:
        # Any sooner, the next container would take our own ban for the original.
        originals.forget(key)
    return sends


def _ban_interrupts(host: HostFiles, name: str, numbers: Collection[int], originals: Originals) -> None:
    key, path = _INTERRUPTS + name, f"{FOLDER}/{name}"
    if numbers and originals.keep(key, "NONE"):
        host.ask(path, f"settings ban irqs {' '.join(map(str, sorted(numbers)))}")
    elif not numbers and key in originals.values:
        host.ask(path, "settings ban irqs NONE")
        originals.forget(key)
