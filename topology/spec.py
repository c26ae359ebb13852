"""The syntax of a synthetic machine, such as sockets=2,nodes=2,cores=4,threads=2."""

import difflib
import math
import re
from dataclasses import dataclass, field
from fractions import Fraction

from topology.arch import ARCHITECTURES, go_name
from topology.cpuset import CpuSet, ListSyntaxError, first, format_list, members, parse_list
from topology.errors import TopologyError

MAX_CPUS = 8192
MAX_NODES = 256
MAX_DEVICES = 256
MAX_LENGTH = 4096

COUNTS = ("sockets", "dies", "nodes", "l3", "clusters", "cores", "threads")
_SIZES = ("memory", "pmem", "hbm")
_POOLS = {"hugepages-2mi": 2 << 20, "hugepages-1gi": 1 << 30}
_CPU_LISTS = ("efficiency", "isolated", "offline")
_DEVICES = ("nic", "gpu", "disk")
_KEYS = (*COUNTS, *_SIZES, *_POOLS, *_CPU_LISTS, *_DEVICES, "arch")
_OTHER_SPELLINGS = {
    "sockets": "socket package packages pack",
    "dies": "die",
    "nodes": "node numa numas numanode numanodes numa-node numa-nodes",
    "l3": "l3s l3cache l3caches llc llcs cache caches",
    "clusters": "cluster",
    "cores": "core",
    "threads": "thread smt pu",
    "memory": "mem ram dram",
    "pmem": "cxl",
    "hugepages-2mi": "hugepages",
    "efficiency": "efficient",
    "isolated": "isolcpus",
    "nic": "nics",
    "gpu": "gpus",
    "disk": "disks",
    "arch": "architecture",
}
_SPELLINGS = {key: key for key in _KEYS} | {
    word: key for key, words in _OTHER_SPELLINGS.items() for word in words.split()
}
_SHORT_FORMS = {
    2: ("sockets", "cores"),
    3: ("sockets", "cores", "threads"),
    4: ("sockets", "nodes", "cores", "threads"),
}
_EXAMPLE = "sockets=2,nodes=2,cores=4,threads=2"

_ITEM = re.compile(r"([a-z][\w-]*)[=:](.*)", re.ASCII | re.IGNORECASE)
_SHORT_FORM = re.compile(r"\d+(x\d+)+", re.ASCII | re.IGNORECASE)
_SIZE = re.compile(r"(\d{1,20}(?:\.\d{1,9})?)(?:([kmgtp])(i?))?b?", re.ASCII | re.IGNORECASE)
_DEVICE_NAME = re.compile(r"\w[\w.-]{0,14}", re.ASCII)


@dataclass(frozen=True, slots=True)
class DeviceSpec:
    key: str
    node: int
    name: str | None


@dataclass(slots=True)
class Spec:
    """A spec, checked. Counts are per parent, and sizes are bytes per NUMA node."""

    counts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(COUNTS, 1))
    sizes: dict[str, int] = field(default_factory=lambda: {"memory": 16 << 30, "pmem": 0, "hbm": 0})
    hugepages: dict[int, int] = field(default_factory=dict)
    cpu_lists: dict[str, CpuSet] = field(default_factory=lambda: dict.fromkeys(_CPU_LISTS, 0))
    devices: list[DeviceSpec] = field(default_factory=list)
    arch: str | None = None

    def total(self, key: str) -> int:
        """Return how many of these the whole machine has."""
        return math.prod(self.counts[outer] for outer in COUNTS[: COUNTS.index(key) + 1])


def parse_spec(text: str) -> Spec:
    """Read a spec, or raise TopologyError."""
    spec = Spec()
    seen: set[str] = set()
    for key, value in _items(text):
        try:
            if key in seen and key not in _DEVICES:
                raise ValueError(f"{key} is given twice")
            seen.add(key)
            _assign(spec, key, value)
        except ValueError as error:
            raise _bad(f"in {f'{key}={value}'[:60]!r}, {error}") from None
    _check_totals(spec)
    _check_references(spec)
    return spec


def _bad(cause: str) -> TopologyError:
    return TopologyError(f"bad machine spec: {cause}")


def _items(text: str) -> list[tuple[str, str]]:
    if len(text) > MAX_LENGTH:
        raise _bad(f"it is longer than {MAX_LENGTH} characters")
    items: list[tuple[str, str]] = []
    for word in re.findall(r"[^\s,]+", re.sub(r" ?([=:]) ?", r"\1", " ".join(text.split()))):
        if match := _ITEM.fullmatch(word):
            items.append((_key(match[1]), match[2]))
        elif _SHORT_FORM.fullmatch(word):
            items += _short_form(word)
        elif items and items[-1][0] in (*_CPU_LISTS, *_DEVICES):
            items[-1] = (items[-1][0], f"{items[-1][1]},{word}")
        else:
            raise _bad(f"{word[:40]!r} is not key=value; write {_EXAMPLE}, or 2x2x4x2 for short")
    if not items:
        raise _bad(f"it is empty; write something like {_EXAMPLE}")
    return items


def _key(word: str) -> str:
    spelling = word.lower().replace("_", "-")
    if spelling in _SPELLINGS:
        return _SPELLINGS[spelling]
    if spelling in ("cpu", "cpus"):
        advice = "the number of CPUs follows from sockets, nodes, cores and threads"
    elif close := difflib.get_close_matches(spelling, _SPELLINGS, n=1):
        advice = f"did you mean {_SPELLINGS[close[0]]!r}?"
    else:
        advice = f"the keys are {', '.join(_KEYS)}"
    raise _bad(f"unknown key {word[:40]!r}; {advice}")


def _short_form(word: str) -> list[tuple[str, str]]:
    numbers = word.lower().split("x")
    if len(numbers) not in _SHORT_FORMS:
        raise _bad(f"{word[:40]!r} has too many parts; the short form is SOCKETSxNODESxCORESxTHREADS")
    return list(zip(_SHORT_FORMS[len(numbers)], numbers, strict=True))


def _assign(spec: Spec, key: str, value: str) -> None:
    if key in COUNTS:
        spec.counts[key] = _count(value)
    elif key in _SIZES:
        spec.sizes[key] = _size(value)
    elif key in _POOLS:
        spec.hugepages[_POOLS[key]] = _size(value) // _POOLS[key] * _POOLS[key]
    elif key in _CPU_LISTS:
        spec.cpu_lists[key] = parse_list(value)
    elif key == "arch":
        spec.arch = go_name(value)
        if spec.arch not in ARCHITECTURES:
            raise ValueError(f"the architecture must be one of {', '.join(ARCHITECTURES)}")
    else:
        spec.devices += _devices(key, value)


def _count(value: str) -> int:
    if not (value.isascii() and value.isdigit() and 1 <= int(value) <= MAX_CPUS):
        raise ValueError(f"the count must be a whole number from 1 to {MAX_CPUS}")
    return int(value)


def _size(value: str) -> int:
    match = _SIZE.fullmatch(value)
    if not match:
        raise ValueError("the size must be like 512Mi or 16Gi")
    power = " kmgtp".index((match[2] or " ").lower())
    size = int(Fraction(match[1]) * (1024 if match[3] else 1000) ** power)
    if not 1 << 20 <= size <= 1 << 50:
        raise ValueError("the size must be from 1Mi to 1Pi, with a unit, like 16Gi")
    return size // 1024 * 1024  # the kernel counts in KiB


def _devices(key: str, value: str) -> list[DeviceSpec]:
    devices: list[DeviceSpec] = []
    for item in value.split(","):
        name, at, where = item.rpartition("@")
        try:
            nodes = list(members(first(parse_list(where), MAX_DEVICES + 1)))
        except ListSyntaxError:
            nodes = []
        if not nodes or (at and not (len(nodes) == 1 and _DEVICE_NAME.fullmatch(name))):
            raise ValueError(f"give the NUMA node that each is on, like {key}=1 or {key}=NAME@1")
        devices += (DeviceSpec(key, node, name or None) for node in nodes)
        if len(devices) > MAX_DEVICES:
            raise ValueError(f"there are more than {MAX_DEVICES} devices")
    return devices


def _check_totals(spec: Spec) -> None:
    totals = (
        ("CPUs", spec.total("threads"), MAX_CPUS),
        ("NUMA nodes", spec.total("nodes") * sum(map(bool, spec.sizes.values())), MAX_NODES),
        ("devices", len(spec.devices), MAX_DEVICES),
    )
    for what, total, most in totals:
        if total > most:
            raise _bad(f"it makes {total} {what}, and the most is {most}; each count is per parent")
    if sum(spec.hugepages.values()) > spec.sizes["memory"]:
        raise _bad("the huge pages of a node exceed its memory")


def _check_references(spec: Spec) -> None:
    cpus = (1 << spec.total("threads")) - 1
    for key, listed in spec.cpu_lists.items():
        if listed & ~cpus:
            raise _bad(f"{key} names CPUs that do not exist; the machine has {format_list(cpus)}")
    if spec.cpu_lists["offline"] == cpus:
        raise _bad("offline leaves no CPU")
    nodes = spec.total("nodes")
    for device in spec.devices:
        if device.node >= nodes:
            known = format_list((1 << nodes) - 1)
            raise _bad(f"a {device.key} is on node {device.node}, and the nodes with CPUs are {known}")
