#!/usr/bin/env python3
"""Build nearfar's image as an OCI archive, with no container engine and no registry."""

import argparse
import hashlib
import io
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MEDIA = "application/vnd.oci.image"


def runtime_settings(containerfile: str) -> dict[str, Any]:
    """Read the last stage, and refuse whatever an archive built here would lack."""
    settings: dict[str, Any] = {}
    for line in containerfile.rpartition("FROM scratch\n")[2].splitlines():
        instruction, _, rest = line.partition(" ")
        if instruction in ("ENTRYPOINT", "CMD"):
            settings[instruction.title()] = json.loads(rest)
        elif instruction == "ENV":
            settings.setdefault("Env", []).extend(shlex.split(rest))
        elif instruction == "LABEL":
            settings.setdefault("Labels", {}).update(pair.split("=", 1) for pair in shlex.split(rest))
        elif line not in ("", "COPY --from=build /image /") and not line.startswith("#"):
            sys.exit(f"build.py: the Containerfile's last stage has a line that it cannot follow: {line}")
    return settings


def layer_of(root: Path) -> bytes:
    def neutral(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as layer:
        for path in sorted(root.iterdir()):
            layer.add(path, path.name, filter=neutral)
    return buffer.getvalue()


def archive_files(layer: bytes, settings: dict[str, Any], name: str, architecture: str) -> dict[str, bytes]:
    files: dict[str, bytes] = {}

    def blob(kind: str, content: bytes) -> dict[str, Any]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": f"{MEDIA}.{kind}", "digest": f"sha256:{digest}", "size": len(content)}

    def path_of(descriptor: dict[str, Any]) -> str:
        return "blobs/" + str(descriptor["digest"]).replace(":", "/")

    machine = {"architecture": architecture, "os": "linux"}
    files_layer = blob("layer.v1.tar", layer)
    rootfs = {"type": "layers", "diff_ids": [files_layer["digest"]]}
    config = blob("config.v1+json", _json({**machine, "config": settings, "rootfs": rootfs}))
    contents = {"mediaType": f"{MEDIA}.manifest.v1+json", "config": config, "layers": [files_layer]}
    manifest = blob("manifest.v1+json", _json({"schemaVersion": 2, **contents}))
    names = {"io.containerd.image.name": name, "org.opencontainers.image.ref.name": name.rpartition(":")[2]}
    listed = {**manifest, "platform": machine, "annotations": names}
    return files | {
        "oci-layout": _json({"imageLayoutVersion": "1.0.0"}),
        "index.json": _json({"schemaVersion": 2, "manifests": [listed]}),
        # What `docker load` reads.
        "manifest.json": _json(
            [{"Config": path_of(config), "RepoTags": [name], "Layers": [path_of(files_layer)]}]
        ),
    }


def write_archive(files: dict[str, bytes], output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(output, "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def _json(value: object) -> bytes:
    return json.dumps(value).encode()


def _arguments() -> argparse.Namespace:
    version = tomllib.loads((HERE / "../../pyproject.toml").read_text())["project"]["version"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the archive to write")
    parser.add_argument("--name", default=f"localhost/nearfar:{version}", help="default: %(default)s")
    arguments = parser.parse_args()
    # The kubelet looks for the full name, and a first part without a dot or a port is no registry.
    if not re.fullmatch(r"(localhost|[^/]*[.:][^/]*)/.+:[^/:]+", arguments.name):
        parser.error(f"--name needs a registry and a tag, as in localhost/nearfar:{version}")
    return arguments


def main() -> None:
    arguments = _arguments()
    if platform.machine() not in ARCHITECTURES:
        sys.exit(f"build.py: there is no image for {platform.machine()}")
    for tool, package in (("mmdebstrap", "mmdebstrap"), ("strip", "binutils")):
        if shutil.which(tool) is None:
            sys.exit(f"build.py: this needs {tool}; on Debian, apt-get install {package}")
    settings = runtime_settings((HERE.parent / "Containerfile").read_text())
    with tempfile.TemporaryDirectory(prefix="nearfar-image-") as folder:
        os.chmod(folder, 0o755)  # apt downloads as a user of its own.
        root = Path(folder, "root")
        if subprocess.call([HERE / "assemble.sh", root], env=os.environ | {"PYTHON": sys.executable}):
            sys.exit("build.py: the image's files could not be assembled; the cause is above")
        layer = layer_of(root)
    architecture = ARCHITECTURES[platform.machine()]
    write_archive(archive_files(layer, settings, arguments.name, architecture), arguments.output)
    print(f"{arguments.output}: {arguments.name} for {architecture}, {len(layer) / 1e6:.0f} MB unpacked")


if __name__ == "__main__":
    main()
