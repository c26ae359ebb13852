"""Sysfs trees for tests: a synthetic machine, bent into the shapes that real kernels give."""

import os
import shutil
from pathlib import Path

from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs
from topology.sysfs import read_machine

CPU = "devices/system/cpu"
NODE = "devices/system/node"


class Tree:
    def __init__(self, folder: Path, spec: str | None = None):
        self.root = folder / "sys"
        if spec:
            self.become(spec)

    def become(self, spec):
        write_sysfs(synthetic_machine(spec), self.root)

    def read(self, previous=None):
        return read_machine(self.root, previous)

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(self.root / target, path.parent))

    def matching(self, pattern):
        found = sorted(self.root.glob(pattern))
        assert found, f"nothing matches {pattern}"
        return found

    def overwrite(self, pattern, text):
        for path in self.matching(pattern):
            path.write_text(f"{text}\n")

    def remove(self, *patterns):
        for pattern in patterns:
            for path in self.matching(pattern):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()

    def member(self, family, folder, number=None):
        """Put a device in a class, and give it a number such as block/8:0."""
        self.write(f"{folder}/uevent")
        self.link(f"class/{family}/{os.path.basename(folder)}", folder)
        if number:
            self.link(f"dev/{number}", folder)
        return folder


def pci(bus):
    """The directory of a synthetic machine's nth device, counted from 1."""
    return f"devices/pci0000:00/0000:{bus:02x}:00.0"
