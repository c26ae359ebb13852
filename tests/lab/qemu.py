"""The emulated machine: its shape, and its process."""

import os
import select
import signal
import subprocess
from pathlib import Path

from tests.lab.host import tool

NODES = 4
CPUS_PER_NODE = 4
NODE_MIB = 1024
NIC_NODE = 2

KERNEL_ARGUMENTS = (
    "root=/dev/nvme0n1 rootwait rw init=/sbin/lab-init console=ttyS0 quiet panic=-1 hostname=lab",
    # Work that only costs time here. With fixed addresses, QEMU translates each program once.
    "mitigations=off nokaslr norandmaps init_on_alloc=0 cryptomgr.notests audit=0 lsm=capability",
    "transparent_hugepage=madvise",
    # A CPU can wait long for its turn on a busy host, which must not pass for a fault.
    "nowatchdog no_timer_check tsc=reliable rcupdate.rcu_cpu_stall_suppress=1 nvme_core.io_timeout=600",
    # Otherwise the kernel might move the pages that the tests expect nearfar to move.
    "numa_balancing=disable",
)


def start(state: Path, rootfs: Path, ssh_port: int, outlive: bool) -> None:
    """Start the machine. Unless it is to `outlive` this process, it dies with it."""
    leash = [] if outlive else [tool("setpriv"), "--pdeathsig=KILL"]
    command = [
        *(*leash, tool("qemu-system-x86_64"), "-name", str(state)),
        *("-nodefaults", "-display", "none", "-no-reboot", "-serial", "stdio"),
        *_processors(),
        *_disks(rootfs / "root.ext4", state / "run.ext4"),
        *_network(ssh_port),
        *("-kernel", str(rootfs / "vmlinuz"), "-append", " ".join(KERNEL_ARGUMENTS)),
    ]
    with open(state / "console.log", "w") as console:
        machine = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=console, stderr=console, start_new_session=outlive
        )
    (state / "pid").write_text(f"{machine.pid} {_start_time(machine.pid) or 'ended'}")


def running_pid(state: Path) -> int | None:
    """The machine's pid, unless it has ended and the number may be another process's."""
    if not (state / "pid").exists():
        return None
    pid, started = (state / "pid").read_text().split()
    return int(pid) if _start_time(int(pid)) == started else None


def _start_time(pid: int) -> str:
    """Empty once the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return ""
    return "" if fields[0] == "Z" else fields[19]


def stop(state: Path) -> None:
    if (pid := running_pid(state)) is None:
        return
    process = os.pidfd_open(pid)
    signal.pidfd_send_signal(process, signal.SIGKILL)
    select.select([process], [], [], 30)
    os.close(process)


def _processors() -> list[str]:
    # One host thread: with thread=multi the guest's kernel can panic while it patches itself.
    options = ["-machine", "q35,sata=off,smbus=off", "-accel", "tcg,thread=single", "-cpu", "Nehalem"]
    options += ["-smp", "16,sockets=2,dies=2,cores=2,threads=2", "-m", f"{NODES * NODE_MIB}M"]
    for node in range(NODES):
        cpus = f"{node * CPUS_PER_NODE}-{(node + 1) * CPUS_PER_NODE - 1}"
        options += ["-object", f"memory-backend-ram,id=memory{node},size={NODE_MIB}M"]
        options += ["-numa", f"node,nodeid={node},cpus={cpus},memdev=memory{node}"]
    for near in range(NODES):
        for far in range(near + 1, NODES):
            options += ["-numa", f"dist,src={near},dst={far},val={12 if near // 2 == far // 2 else 32}"]
    return options


def _disks(root: Path, run: Path) -> list[str]:
    return [
        *("-drive", f"id=root,if=none,format=raw,snapshot=on,file={root}"),
        *("-device", "nvme,bus=pcie.0,drive=root,serial=root,max_ioqpairs=1"),
        *("-drive", f"id=run,if=none,format=raw,cache=unsafe,file={run}"),
        *("-device", "virtio-blk-pci,bus=pcie.0,drive=run,num-queues=1"),
    ]


def _network(ssh_port: int) -> list[str]:
    # With restrict=on nothing leaves the guest.
    return [
        *("-netdev", f"user,id=ssh,restrict=on,hostfwd=tcp:127.0.0.1:{ssh_port}-:22"),
        *("-device", "virtio-net-pci,bus=pcie.0,netdev=ssh,romfile="),
        *("-device", f"pxb-pcie,id=bridge,bus=pcie.0,bus_nr=128,numa_node={NIC_NODE}"),
        *("-device", "pcie-root-port,id=near-port,bus=bridge,chassis=1"),
        *("-netdev", "user,id=near,restrict=on"),
        *("-device", "virtio-net-pci,bus=near-port,netdev=near,romfile="),
    ]
