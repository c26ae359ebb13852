"""A check that the agent can find out which devices containers use."""

import asyncio
import os
import re
from collections.abc import Iterator
from pathlib import Path

from agent.config.model import Devices
from agent.devices.mount_table import MountTable
from agent.doctor.model import Finding, ok, skipped, warning
from agent.kube.podresources import PodResourcesError, list_allocations
from topology.files import read_text
from topology.machine import Machine
from topology.pci import has_local_nic, local_devices

_CAP_NET_ADMIN = 12
_KUBELET_SECONDS = 5


def check_devices(machine: Machine, settings: Devices, proc: Path) -> Finding:
    local = local_devices(machine)
    if not local:
        return skipped("no device is nearer to some CPUs than to others")
    if lacks := list(_lacks(machine, settings, proc)):
        messages, remedies = zip(*lacks, strict=True)
        return warning("; ".join(messages), " ".join(remedies))
    return ok(f"devices that are local to some CPUs: {sum(device.kind != 'other' for device in local)}")


def _lacks(machine: Machine, settings: Devices, proc: Path) -> Iterator[tuple[str, str]]:
    capabilities = re.search(r"CapEff:\s*([0-9a-f]+)", read_text(f"{proc}/self/status") or "")
    if has_local_nic(machine) and capabilities and not int(capabilities[1], 16) >> _CAP_NET_ADMIN & 1:
        yield "pods' interfaces cannot be listed", "Give the agent CAP_NET_ADMIN."
    _, root_source = MountTable(settings.mount_table).device_of("/")
    if root_source in ("", "overlay") and any(device.kind == "storage" for device in local_devices(machine)):
        message = f"{settings.mount_table} is not the host's mount table, so mounts lead to no disk"
        yield message, "Mount the host's /proc/1/mountinfo, and name it in devices.mountTable."
    if os.path.exists(settings.pod_resources_socket):
        try:
            asyncio.run(list_allocations(settings.pod_resources_socket, _KUBELET_SECONDS))
        except PodResourcesError as error:
            yield (
                str(error),
                "Check that the kubelet is up, and mount the socket's directory, not the socket.",
            )
