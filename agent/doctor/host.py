"""Checks of what the kernel and the kubelet give the agent."""

import os
from pathlib import Path

from agent.doctor.model import Finding, failure, ok, skipped, warning
from agent.kube.kubelet_policy import CHECKPOINTS, manager_policies, static_managers
from topology.events import DeviceEvents, Opener
from topology.files import read_text

_EVERY_UID = ["0", "0", "4294967295"]
_POLLING = "A lost CPU is noticed within about a second, and other changes at the next rescan."


def check_cgroups(root: Path, apply: str) -> Finding:
    controllers = read_text(f"{root}/cgroup.controllers")
    # Check this in observe mode too, so that the operator learns whether placing would work.
    if apply == "runtime":
        return skipped(f"`apply: {apply}` writes no cgroup")
    if controllers is None and os.path.isdir(root / "cpuset"):
        return failure(
            f"{root} is cgroup v1, so running containers change only with the runtime's next event",
            "Boot with systemd.unified_cgroup_hierarchy=1, or accept that with `apply: runtime`.",
        )
    if controllers is None:
        remedy = "Mount the host's /sys/fs/cgroup, and give its path with --cgroup-root."
        return failure(f"{root} is not a cgroup v2 tree: it has no cgroup.controllers", remedy)
    if "cpuset" not in controllers.split():
        return failure(
            f"{root} has no cpuset controller",
            "Boot a kernel with CONFIG_CPUSETS and without cgroup_disable=cpuset, and unmount any v1 cpuset.",
        )
    # The top folder's mode is 0555, which stops even root once it has dropped its capabilities.
    if not any(os.access(path, os.W_OK) for path in (root, root / "cgroup.procs")):
        return failure(f"{root} cannot be written", "Run as root, with the tree mounted read-write.")
    # Only the true root lacks this file. A node that is itself a container has it, and has children.
    if (root / "cgroup.type").exists() and not any(path.is_dir() for path in root.iterdir()):
        remedy = "Mount the host's /sys/fs/cgroup at another path, and give that with --cgroup-root."
        return failure(f"{root} is this container's own cgroup, not the host's tree", remedy)
    return ok(f"cgroup v2 with cpuset at {root}")


def check_pressure(root: Path, interval: float) -> Finding:
    if not interval:
        return skipped("measure.intervalSeconds is 0, so nothing is measured")
    if not (root / "cpu.stat").exists():
        return skipped(f"{root} has no CPU counters of cgroup v2, so nothing is measured")
    # The root's own file is missing on some kernels, and a cgroup can switch its own off.
    texts = [read_text(str(path)) or "" for path in (root / "cpu.pressure", *root.glob("*/cpu.pressure"))]
    if any("full " in text for text in texts):
        return ok("the kernel reports how long containers wait for a CPU")
    unknown = "so the time that containers wait for a CPU is not known"
    if any(texts):
        return warning(f"the kernel reports no full CPU pressure, {unknown}", "Use Linux 5.13 or later.")
    return warning(
        f"the kernel reports no pressure (PSI), {unknown}",
        "Boot with psi=1 and without cgroup_disable=pressure. The kernel needs CONFIG_PSI.",
    )


def check_udev(proc: Path, opener: Opener = DeviceEvents) -> Finding:
    try:
        opener().close()
    except ImportError as error:
        return warning(
            f"no hotplug events: {error}. {_POLLING}", "Install libudev (libudev1 or systemd-libs)."
        )
    except OSError as error:
        return warning(f"no hotplug events: {error}. {_POLLING}", "Allow the agent AF_NETLINK sockets.")
    uids = read_text(f"{proc}/self/uid_map")
    if uids is not None and uids.split() != _EVERY_UID:
        message = f"the kernel sends no hotplug events into a user namespace. {_POLLING}"
        return warning(message, "Run in the host's user namespace (hostUsers: true).")
    return ok("the kernel's hotplug events can be received")


def check_kubelet(folder: Path) -> Finding:
    if reason := static_managers(folder):
        return failure(
            f"{reason}, and nearfar only observes",
            "Drain the node, set cpuManagerPolicy: none and memoryManagerPolicy: None in the kubelet's "
            f"configuration, delete {' and '.join(CHECKPOINTS.values())} from its directory, and restart it.",
        )
    if policies := manager_policies(folder):
        return ok(", ".join(f"{manager} manager policy {policy}" for manager, policy in policies.items()))
    try:
        (folder / CHECKPOINTS["CPU"]).open("rb").close()
    except PermissionError:
        return warning(f"the managers' checkpoints in {folder} cannot be read", "Run as root.")
    except OSError:
        return skipped(f"no kubelet checkpoint in {folder}; if it keeps them elsewhere, give --kubelet-dir")
    return skipped(f"the kubelet's checkpoints in {folder} name no policy")
