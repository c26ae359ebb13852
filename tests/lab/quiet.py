"""What the guest's kernel lets run on some CPUs, and every file that quiet CPUs may touch."""

import re

from tests.lab.guest import Guest
from tests.lab.processes import ids

IRQBALANCE_SECONDS = 2
_ASK_IRQBALANCE = """python3 -ISc '
import glob, socket
[path] = glob.glob("/run/irqbalance/*.sock")
client = socket.socket(socket.AF_UNIX)
client.connect(path)
client.send(b"setup")
print(client.makefile().read().strip("\\0\\n "))
' || true"""
_LIST_MARKS = """python3 -ISc '
import contextlib, os
for path, _, _ in os.walk("/sys/fs/cgroup"):
    with contextlib.suppress(OSError):
        for name in os.listxattr(path):
            if "nearfar" in name:
                print(f"{path} {name}:{os.getxattr(path, name)}")
'"""


def _lines(guest: Guest, script: str) -> dict[str, str]:
    """Return the value in each line of `grep -H`, by its file."""
    return dict(line.split(":", 1) for line in guest.run(f"{script} || true").splitlines())


def processes_on(guest: Guest, cpus: set[int]) -> set[int]:
    """Return the processes that may run there. Kernel threads, which have no memory, are left out."""
    found = _lines(guest, "grep -sH Cpus_allowed_list $(grep -sl VmSize /proc/[0-9]*/task/*/status)")
    return {int(path.split("/")[2]) for path, line in found.items() if ids(line.split()[1]) & cpus}


def movable_interrupts(guest: Guest) -> dict[int, set[int]]:
    """Return the affinity of each interrupt whose file the kernel has made writable."""
    found = _lines(guest, "grep -H . $(find /proc/irq -name smp_affinity_list -perm -u+w)")
    return {int(path.split("/")[3]): ids(value) for path, value in found.items()}


def interrupts_on(guest: Guest, cpus: set[int]) -> set[int]:
    return {number for number, affinity in movable_interrupts(guest).items() if affinity & cpus}


def touched_files(guest: Guest) -> dict[str, str]:
    """Exclusive lists, partitions and marks show only where they are set."""
    node = "/proc/irq/default_smp_affinity /proc/irq/*/smp_affinity_list"
    latency = "/sys/devices/system/cpu/cpu*/power/pm_qos_resume_latency_us"
    cgroups = "$(find /sys/fs/cgroup -name cpuset.cpus.exclusive -o -name cpuset.cpus.partition)"
    found = _lines(guest, f"grep -sH . {node} {latency} {cgroups}") | _lines(guest, _LIST_MARKS)
    return {path: value for path, value in found.items() if value != "member"}


def start_irqbalance(guest: Guest, options: str = "") -> None:
    """As Debian's unit runs it: its folder is made anew at each start."""
    guest.run(
        "systemctl stop balance 2>/dev/null || true; systemd-run --quiet --unit=balance --collect "
        f"-p RuntimeDirectory=irqbalance irqbalance --foreground --interval={IRQBALANCE_SECONDS} {options}"
    )


def stop_irqbalance(guest: Guest) -> None:
    guest.run("systemctl stop balance 2>/dev/null || true")


def _irqbalance_setup(guest: Guest) -> str:
    answer = guest.run(_ASK_IRQBALANCE).strip()
    assert answer, "irqbalance does not answer"
    return answer


def banned_interrupts(guest: Guest) -> set[int]:
    return set(map(int, re.findall(r"IRQ (\d+)", _irqbalance_setup(guest))))


def banned_cpus(guest: Guest) -> set[int]:
    mask = int(_irqbalance_setup(guest).split("BANNED ")[1].replace(",", ""), 16)
    return {cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1}
