"""Follow any device in sysfs down to the PCI functions that do its work."""

import os
import re

from topology.files import entries, link_target

# The domain has more than four digits behind Intel VMD and on some hypervisors.
PCI_ADDRESS = re.compile(r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]")
_NVME_CONTROLLER = re.compile(r"nvme\d+")


def pci_behind(root: str, path: str) -> frozenset[str]:
    """Return the PCI addresses behind a device's directory, or a link to it such as class/net/bond0."""
    addresses = set()
    seen = set()
    waiting = [path]
    while waiting:
        device = link_target(waiting.pop())
        if device in seen:
            continue
        seen.add(device)
        if address := _pci_ancestor(root, device):
            addresses.add(address)
        else:
            waiting += _lower_devices(root, device)
    return frozenset(addresses)


def _pci_ancestor(root: str, device: str) -> str | None:
    parts = reversed(device.removeprefix(root).split("/"))
    return next((part for part in parts if PCI_ADDRESS.fullmatch(part)), None)


def _lower_devices(root: str, device: str) -> list[str]:
    """Return what a virtual device is built on."""
    parent, name = os.path.split(device)
    if parent.endswith("/vfio"):
        return _children(f"{root}/kernel/iommu_groups/{name.removeprefix('noiommu-')}/devices")
    if os.path.basename(parent).startswith("nvme-subsys"):  # a multipath namespace, beside its controllers
        return [f"{parent}/{entry}" for entry in entries(parent) if _NVME_CONTROLLER.fullmatch(entry)]
    names = entries(device)
    if "partition" in names:
        return [parent]
    if "slaves" in names:  # device-mapper, md and bcache
        return _children(f"{device}/slaves")
    # Bonds, VLANs, bridges and the like; "device" is for copies of sysfs that lack the class's own links.
    return [f"{device}/{entry}" for entry in names if entry.startswith("lower_") or entry == "device"]


def _children(folder: str) -> list[str]:
    return [f"{folder}/{name}" for name in entries(folder)]
