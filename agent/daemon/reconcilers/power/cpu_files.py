"""One pass over the CPUs' latency and frequency files in sysfs. It blocks."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from agent.config.model import CpuClass
from agent.daemon.reconcilers.passes import Originals
from agent.daemon.system.host_files import HostFiles
from agent.text import describe_error, quoted
from topology.cpuset import CpuSet, format_list, lowest, mask_of, members

FOLDER = "/sys/devices/system/cpu"
_OURS = re.compile(rf"{FOLDER}/cpu(\d+)/(?:power|cpufreq)/\w+")
_NO_LIMIT = {"scaling_max_freq": str(2**31 - 1), "scaling_min_freq": "0"}
"""What the kernel has for each until somebody writes it."""


class Outcome(NamedTuple):
    warnings: dict[str, list[str]]
    """By container: what of its class it does not get."""
    faults: list[str]
    """What could not be put back."""


class _Unavailable(Exception):
    """The message says why a CPU cannot have a setting."""


def run_pass(
    host: HostFiles, wanted: Mapping[str, tuple[CpuSet, CpuClass]], online: CpuSet, originals: Originals
) -> Outcome:
    """`wanted` has each container's CPUs and class."""
    values: dict[str, str] = {}
    warnings = {}
    for key, (cpus, cpu_class) in wanted.items():
        alike = sum(others for others, each in wanted.values() if _frequency(each) == _frequency(cpu_class))
        lacking: dict[str, CpuSet] = {}
        for cpu in members(cpus):
            for files in (_latency_files(cpu, cpu_class), _frequency_files(host, cpu, cpu_class, alike)):
                try:
                    for path, value in files:
                        values[path] = value
                        _set(host, path, value, originals)
                except (_Unavailable, OSError) as error:
                    cause = _cause(error)
                    lacking[cause] = lacking.get(cause, 0) | 1 << cpu
        warnings[key] = [
            f"its CPU class is not in force on CPUs {format_list(some)}: {why}"
            for why, some in lacking.items()
        ]
    return Outcome(warnings, list(_put_back(host, values, online, originals)))


def _cause(error: Exception) -> str:
    if isinstance(error, FileNotFoundError):
        return "the kernel does not offer the setting"
    return describe_error(error) if isinstance(error, OSError) else str(error)


def _frequency(cpu_class: CpuClass) -> tuple[str | None, int | None, int | None]:
    return cpu_class.governor, cpu_class.min_frequency_mhz, cpu_class.max_frequency_mhz


def _latency_files(cpu: int, cpu_class: CpuClass) -> Iterator[tuple[str, str]]:
    if (latency := cpu_class.resume_latency_microseconds) is not None:
        # To the kernel 0 means no limit, and "n/a" no latency at all.
        yield f"{FOLDER}/cpu{cpu}/power/pm_qos_resume_latency_us", str(latency or "n/a")


def _frequency_files(
    host: HostFiles, cpu: int, cpu_class: CpuClass, alike: CpuSet
) -> Iterator[tuple[str, str]]:
    """`alike` are the CPUs that are to have the same frequency settings."""
    governor, least, most = _frequency(cpu_class)
    if not (governor or least or most):
        return
    try:
        related = mask_of(map(int, host.read(f"{FOLDER}/cpu{cpu}/cpufreq/affected_cpus").split())) | 1 << cpu
    except FileNotFoundError:
        raise _Unavailable("the kernel does not control their frequency") from None
    if others := related & ~alike:
        raise _Unavailable(f"their frequency is tied to that of CPUs {format_list(others)}")
    # The CPUs of one policy share its files, which must have one original.
    folder = f"{FOLDER}/cpu{lowest(related)}/cpufreq"
    floor, ceiling = (int(host.read(f"{folder}/cpuinfo_{end}_freq")) for end in ("min", "max"))
    for name, megahertz in (("scaling_max_freq", most), ("scaling_min_freq", least)):
        if megahertz:
            yield f"{folder}/{name}", str(min(max(megahertz * 1000, floor), ceiling))
    if governor:
        if governor not in (offered := host.read(f"{folder}/scaling_available_governors").split()):
            raise _Unavailable(f"there is no governor {quoted(governor)}, only {', '.join(offered)}")
        yield f"{folder}/scaling_governor", governor


def _set(host: HostFiles, path: str, value: str, originals: Originals) -> None:
    current = host.read(path)
    if current == value:
        return
    original = originals.values.get(path) or _last_written(host, path, current)
    if originals.keep(path, original):
        host.write(path, value)


def _last_written(host: HostFiles, path: str, shown: str) -> str:
    """A frequency limit's file shows the tightest of all limits, such as a thermal one, which will pass.

    The kernel does not show the one that was written, so lift it for a moment and see what changes.
    """
    folder, _, name = path.rpartition("/")
    if name not in _NO_LIMIT:
        return shown
    governor = host.read(f"{folder}/scaling_governor")
    written = shown
    host.write(path, _NO_LIMIT[name])
    try:
        # The kernel works the limits out some time later, but at once when the governor is written.
        host.write(f"{folder}/scaling_governor", governor)
        if host.read(path) == shown:
            written = _NO_LIMIT[name]
    finally:
        host.write(path, written)
    return written


def _put_back(
    host: HostFiles, values: Mapping[str, str], online: CpuSet, originals: Originals
) -> Iterator[str]:
    """An offline CPU's files refuse, so they wait until it returns."""
    for path, original in list(originals.values.items()):
        if not (found := _OURS.fullmatch(path)):
            originals.forget(path)
        elif path not in values:
            try:
                host.write(path, original)
                originals.forget(path)
            except OSError as error:
                if online >> int(found[1]) & 1:
                    yield f"{path} could not be put back ({describe_error(error)})"
