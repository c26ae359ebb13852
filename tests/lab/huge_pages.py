"""A pool of huge pages on one node, and a program that uses it."""

import re

from tests.lab.guest import Guest

POOL_NODE = 3
POOL_MIB = 64
USED_MIB = 32
# The image has no program that can map huge pages, so the container borrows the guest's Python.
MOUNTS = {"/usr": "/usr", "/lib": "/usr/lib", "/lib64": "/usr/lib64"}
_MAP_HUGETLB = 0x40000
_PROGRAM = (
    f"import mmap, signal; pages = mmap.mmap(-1, {USED_MIB} << 20, mmap.MAP_PRIVATE | {_MAP_HUGETLB}); "
    f"pages[::2 << 20] = bytes({USED_MIB // 2}); print('touched', flush=True); signal.pause()"
)
SCRIPT = f'exec /usr/bin/python3 -IS -c "{_PROGRAM}"'


def set_pool(guest: Guest, mib: int) -> None:
    file = f"/sys/devices/system/node/node{POOL_NODE}/hugepages/hugepages-2048kB/nr_hugepages"
    assert int(guest.run(f"echo {mib // 2} > {file}; cat {file}")) == mib // 2


def touched_mib(guest: Guest, pid: int | str) -> dict[int, int]:
    """How much of a process's huge pages is on each node."""
    mappings = guest.run(f"grep ' huge ' /proc/{pid}/numa_maps || true")
    return {int(node): 2 * int(pages) for node, pages in re.findall(r" N(\d+)=(\d+)", mappings)}
