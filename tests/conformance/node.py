"""A directory that stands for a node, and plugins run as processes on it."""

import asyncio
import contextlib
import json
import os
import sys
import tempfile
from pathlib import Path

from tests.conformance.runtime import GoRuntime
from tests.support.files import write_whole
from tests.support.runtime import PATIENCE
from topology.synthetic_sysfs import write_sysfs


class Node:
    def __init__(self, home, machine):
        self.home = home
        self.machine = machine
        self.sysfs = home / "host/sys"
        self.cgroup_root = home / "cgroup"
        self.nri_socket = home / "nri.sock"
        self.status_socket = home / "run/status.sock"
        self.kubelet_dir = home / "kubelet"
        self.pod_resources_socket = self.kubelet_dir / "kubelet.sock"
        self.config = home / "config.yaml"
        self.log = home / "plugin.log"
        for directory in (self.sysfs, self.kubelet_dir, self.status_socket.parent):
            directory.mkdir(parents=True)
        write_sysfs(machine, self.sysfs)
        self.configure()

    def configure(self, **settings):
        (mount_table := self.home / "mountinfo").touch()
        devices = {"podResourcesSocket": str(self.pod_resources_socket), "mountTable": str(mount_table)}
        write_whole(self.config, json.dumps({"devices": devices, **settings}))

    def runtime(self, release="newest", **options):
        return GoRuntime(release, self.nri_socket, **{"cgroup_root": self.cgroup_root, **options})

    def nearfar(self, *extra):
        """The command line of `nearfar run`, with every path inside this node."""
        paths = {
            "--nri-socket": self.nri_socket,
            "--sysfs": self.sysfs,
            "--cgroup-root": self.cgroup_root,
            "--status-socket": self.status_socket,
            "--kubelet-dir": self.kubelet_dir,
            "--config": self.config,
        }
        options = [str(word) for pair in paths.items() for word in pair]
        return [str(Path(sys.executable).with_name("nearfar")), "run", *options, *map(str, extra)]

    @contextlib.asynccontextmanager
    async def process(self, command):
        """Runs with a bare environment, so that it finds no cluster. Its output goes to `log`."""
        environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        with self.log.open("ab") as log:
            process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log, env=environment)
        try:
            yield process
        except Exception as error:
            error.add_note(f"The plugin's log ends:\n{self.log.read_text(errors='replace')[-3000:]}")
            raise
        finally:
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def get(self, path):
        """The body of an answer from nearfar's status socket."""
        reader, writer = await asyncio.open_unix_connection(self.status_socket)
        with contextlib.closing(writer):
            writer.write(f"GET {path} HTTP/1.0\r\nHost: nearfar\r\n\r\n".encode())
            return (await asyncio.wait_for(reader.read(), PATIENCE)).partition(b"\r\n\r\n")[2]

    async def status(self):
        return json.loads(await self.get("/v1/status"))


@contextlib.contextmanager
def temporary_node(machine, parent=None):
    with tempfile.TemporaryDirectory(prefix="nearfar-", dir=parent) as home:
        yield Node(Path(home), machine)
