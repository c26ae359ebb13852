"""What the guest boots from: the cached root file system, and a second disk made for each run."""

import io
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.lab.host import LAB, LabError, cached, run, tested_checkout, tool
from tests.lab.images import write_busybox_image

GUEST_PYTHON = "3.13"


def root_file_system() -> Path:
    """A folder holding vmlinuz, root.ext4, and the same files unpacked in tree/."""
    script = LAB / "build-rootfs.sh"

    def build(folder: Path) -> None:
        tool("mmdebstrap")
        print(f"lab: building the root file system in {folder}", file=sys.stderr)
        run(
            *([] if os.geteuid() == 0 else [tool("sudo"), "--preserve-env=NEARFAR_LAB_MIRROR"]),
            script,
            folder,
        )

    return cached("rootfs", script.read_bytes(), build)


def write_run_disk(disk: Path, key: Path, containerd: Path | None) -> None:
    """The disk that the guest mounts at /lab."""
    with tempfile.TemporaryDirectory(dir=disk.parent) as folder:
        stage = Path(folder)
        shutil.copy(LAB / "boot.sh", stage)
        shutil.copytree(_dependencies(), stage / "dependencies")
        write_busybox_image(root_file_system() / "tree/usr/bin/busybox", stage / "busybox.tar")
        overlay = shutil.copytree(LAB / "overlay", stage / "overlay")
        shutil.copy(key, overlay / "etc/ssh/lab_key")
        shutil.copy(key.with_suffix(".pub"), overlay / "etc/ssh/lab_key.pub")
        if containerd is not None:
            _add_binaries(containerd, stage)
        run(tool("mkfs.ext4"), "-q", "-O", "^has_journal", "-d", stage, disk, "2G")


def checkout_archive() -> bytes:
    """The checkout as pip installs it, with its bytecode, to be unpacked in /opt/nearfar."""
    buffer = io.BytesIO()
    with tempfile.TemporaryDirectory() as folder:
        _pip_install(Path(folder), "--no-build-isolation", tested_checkout())
        compile_for_guest(Path(folder), "/opt/nearfar")
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            archive.add(folder, ".")
    return buffer.getvalue()


def compile_for_guest(folder: Path, installed_at: str) -> None:
    """Compile with the guest's own Python, run on the host, where it is many times as fast."""
    tree = root_file_system() / "tree"
    libraries = tree / "usr/lib/x86_64-linux-gnu"
    loader = [libraries / "ld-linux-x86-64.so.2", "--library-path", libraries]
    python = [tree / f"usr/bin/python{GUEST_PYTHON}", "-I", "-S", "-B"]
    options = ["-q", "--invalidation-mode=checked-hash", "-s", folder, "-p", installed_at]
    run(*loader, *python, "-m", "compileall", *options, folder)


def _dependencies() -> Path:
    lock = tested_checkout() / "requirements.lock"

    def build(folder: Path) -> None:
        _pip_install(folder, "--only-binary=:all:", "--python-version", GUEST_PYTHON, "-r", lock)
        compile_for_guest(folder, "/lab/dependencies")

    return cached("dependencies", GUEST_PYTHON.encode() + lock.read_bytes(), build)


def _pip_install(folder: Path, *what: str | Path) -> None:
    run(sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", folder, *what)


def _add_binaries(folder: Path, stage: Path) -> None:
    if not (folder / "containerd").is_file():
        raise LabError(f"{folder} has no file named containerd")
    for binary in shutil.copytree(folder, stage / "bin").iterdir():
        (stage / "overlay/usr/local/bin" / binary.name).symlink_to(f"/lab/bin/{binary.name}")
