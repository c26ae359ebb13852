"""Container images, made with no engine and no registry."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

PAUSE_IMAGE = "lab.test/pause:1"
BUSYBOX_IMAGE = "lab.test/busybox:1"
_LOADER = "lib64/ld-linux-x86-64.so.2"
APPLETS = ("sh", "sleep", "cat", "grep", "dd", "mkfifo", "ip", "ls", "true")


def write_busybox_image(busybox: Path, archive: Path) -> None:
    """One image, under both names, whose command sleeps for ever."""
    layer = _tar({"bin/busybox": busybox.read_bytes()}, {f"bin/{applet}": "busybox" for applet in APPLETS})
    _write_image(archive, [PAUSE_IMAGE, BUSYBOX_IMAGE], layer, ["/bin/sleep", "inf"])


def write_program_image(program: Path, name: str, archive: Path) -> None:
    """An image of one program, which needs no library. If it is position-independent, it needs the loader."""
    files = {f"bin/{program.name}": program.read_bytes(), _LOADER: Path("/", _LOADER).read_bytes()}
    layer = _tar(files, links={})
    _write_image(archive, [name], layer, [program.name])


def _write_image(archive: Path, names: list[str], layer: bytes, command: list[str]) -> None:
    config = {
        "architecture": "amd64",
        "os": "linux",
        "config": {"Cmd": command, "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "RepoTags": names, "Layers": ["layer.tar"]}]
    documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    archive.write_bytes(_tar({"layer.tar": layer, **documents}, links={}))


def _tar(files: Mapping[str, bytes], links: Mapping[str, str]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return buffer.getvalue()
