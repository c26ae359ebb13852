"""CPU architectures, by the names that Go and Kubernetes give them."""

import platform

ARCHITECTURES = ("amd64", "arm64", "ppc64le", "s390x", "riscv64", "loong64", "arm", "386", "ppc64")
_KERNEL_NAMES = {
    "x86_64": "amd64",
    "aarch64": "arm64",
    "loongarch64": "loong64",
    "armv7l": "arm",
    "armv8l": "arm",
    "i686": "386",
}


def go_name(name: str) -> str:
    """Translate what `uname -m` prints."""
    return _KERNEL_NAMES.get(name.lower(), name.lower())


HOST_ARCH = go_name(platform.machine())
