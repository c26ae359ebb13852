import json
import socket
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from agent.doctor.model import Node
from agent.doctor.run import examine
from tests.support.sysfs import Tree

_PATHS = {
    "nri_socket": "nri.sock",
    "sysfs": "sys",
    "cgroup_root": "cgroup",
    "kubelet_dir": "kubelet",
    "config": "config.yaml",
}


class Host:
    """A healthy node in a folder, with a runtime that listens and no agent."""

    def __init__(self, folder, runtime):
        self.folder, self.runtime = folder, runtime
        self.tree = Tree(folder, "sockets=2")
        self.write("cgroup/cgroup.controllers", "cpuset cpu memory\n")
        self.write("kubelet/cpu_manager_state", '{"policyName":"none","defaultCpuSet":"","checksum":1}')
        self.program("bin/containerd", "containerd github.com/containerd/containerd/v2 v2.1.4 75cb2b7")
        self.configure()
        runtime.bind(str(folder / "nri.sock"))
        runtime.listen()
        paths = {name: folder / path for name, path in _PATHS.items()}
        self.node = Node(**paths, ask_agent=lambda: None, proc=folder / "proc", plugin_dir=folder / "plugins")
        self.flags = [f"--{name.replace('_', '-')}={path}" for name, path in paths.items()]
        self.flags.append(f"--status-socket={folder}/status.sock")

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, says=""):
        self.write(name, f"#!/bin/sh\necho '{says}'\n").chmod(0o755)

    def configure(self, **settings):
        devices = {"podResourcesSocket": f"{self.folder}/kubelet.sock", "mountTable": f"{self.folder}/mounts"}
        self.write("config.yaml", json.dumps({"devices": devices, **settings}))

    def examine(self, *statuses):
        """An agent answers with these statuses in turn."""
        return examine(replace(self.node, ask_agent=iter(statuses or [None]).__next__))


@pytest.fixture
def host(monkeypatch):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as runtime:
        monkeypatch.setenv("PATH", f"{folder}/bin")
        yield Host(Path(folder), runtime)
