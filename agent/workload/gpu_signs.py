"""The signs that a container has been given a GPU. A false sign does less harm than a missed one."""

import re

from nri_proto.generated import nri_pb2 as nri

_DEVICE_FILE = re.compile(r"/dev/(nvidia\d+|kfd|dri/(renderD|card)\d+)")
_VARIABLES = (b"NVIDIA_VISIBLE_DEVICES=", b"AMD_VISIBLE_DEVICES=")
_NO_DEVICES = (b"", b"void", b"none")
_CDI_ANNOTATION = "cdi.k8s.io/"
# NVIDIA's device plugin can name each GPU by a mount here, in place of its variable.
_MOUNT_FOLDER = "/var/run/nvidia-container-devices/"
_FRAGMENTS = (b"nvidia", b"gpu", b"_VISIBLE_DEVICES=", b"/dev/kfd", b"/dev/dri/")
"""Every sign has one of these in it."""


def shows_gpu(message: nri.Container) -> bool:
    """The runtime's hooks and CDI may add the device files only after NRI, so their inputs count too."""
    # Searching the encoded message is ten times as fast as walking it, and rules out nearly every container.
    if not any(map(message.SerializeToString().__contains__, _FRAGMENTS)):
        return False
    annotations = message.annotations
    return (
        any(_DEVICE_FILE.fullmatch(device.path) for device in message.linux.devices)
        or any(_is_gpu(device.name) for device in message.cdi_devices)
        or any(
            each.startswith(_VARIABLES) and each.partition(b"=")[2] not in _NO_DEVICES for each in message.env
        )
        or any(mount.destination.startswith(_MOUNT_FOLDER) for mount in message.mounts)
        or any(
            key.startswith(_CDI_ANNOTATION) and any(map(_is_gpu, annotations[key].split(",")))
            for key in annotations
        )
    )


def _is_gpu(cdi_name: str) -> bool:
    """A CDI name is vendor/class=name, such as nvidia.com/gpu=0 or k8s.gpu.nvidia.com/claim=1234."""
    return "gpu" in cdi_name.partition("=")[0]
