"""A node made of plain directories and a fake runtime, for the whole agent to run on."""

import asyncio
import threading
import time
from contextlib import suppress

from agent.daemon.reconcilers.base import Progress
from agent.daemon.service.process import Options, Service
from cgroups.files import MountedTree
from tests.support.files import write_whole
from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import FakeRuntime
from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs

MACHINE = "sockets=2,cores=2,threads=2,memory=4Gi"
ALL = "0-7"
NOWHERE = {"nearfar/placement": "'*': {nodeSelector: {numa: '7'}}"}
PATIENT = "startWaitSeconds: 1.5\ndriftIntervalSeconds: 0.05\n"


async def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never came true"
        await asyncio.sleep(0.01)
    return result


class WatchedTree(MountedTree):
    """Lists the writes, and holds up those that `stalls` picks until `resume` is set."""

    def __init__(self, root):
        super().__init__(root)
        self.writes = []
        self.stalls = lambda parts, name: False
        self.resume = threading.Event()

    def directory(self, parts):
        real, tree = super().directory(parts), self

        class Watched:
            read = real.read

            def write(self, name, value):
                if tree.stalls(parts, name):
                    tree.resume.wait()
                real.write(name, value)
                tree.writes.append((parts[-1], name, value))

        return Watched()


class Rig:
    def __init__(self, folder, **runtime_options):
        self.folder = folder
        self.sysfs, self.cgroup_root = folder / "sys", folder / "cgroup"
        self.state, self.config = folder / "state", folder / "config.yaml"
        self.runtime = FakeRuntime(folder / "nri.sock", cgroup_root=self.cgroup_root, **runtime_options)
        self.service = None
        self._running = []
        self.set_machine(MACHINE)
        self.configure("")

    def set_machine(self, spec):
        write_sysfs(synthetic_machine(spec), self.sysfs)

    def configure(self, text):
        write_whole(self.config, PATIENT + text)

    def options(self, **changes):
        paths = {
            "nri_socket": self.runtime.socket_path,
            "sysfs": self.sysfs,
            "cgroup_root": self.cgroup_root,
            "status_socket": self.state / "status.sock",
            "kubelet_dir": self.folder / "kubelet",
            "config": self.config,
        }
        return paths | changes

    def spawn(self, tree=None, **changes):
        self.service = Service(Options(**self.options(**changes)), tree)
        self._running.append(asyncio.create_task(self.service.run()))
        return self.service

    async def start(self, tree=None, **changes):
        self.spawn(tree, **changes)
        await self.ready()

    async def ready(self):
        def is_ready():
            if self._running[-1].done():
                self._running[-1].result()
            return self.service.assembled.is_set() and self.service.status_source.ready()

        await eventually(is_ready)
        await self.runtime.synchronized()

    async def stop(self):
        """Stop the oldest agent."""
        task = self._running.pop(0)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    async def restart(self, **changes):
        await self.stop()
        await self.runtime.disconnected()
        await self.start(**changes)

    async def close(self):
        while self._running:
            await self.stop()
        await self.runtime.shut_down()

    async def exclusive(self, name, cpus=2, **pod_options):
        pod = make_pod(name, cpu=cpus * 1000, **pod_options)
        return await self.runtime.launch(pod, make_container(pod, cpu=cpus * 1000))

    async def sharer(self, name, **pod_options):
        pod = make_pod(name, qos="Burstable", **pod_options)
        return await self.runtime.launch(pod, make_container(pod, cpu=100))

    def cpus(self, container):
        return parse_list(self.runtime.cpuset(container)[0] or ALL)

    def status(self):
        return self.service.status_source.status()

    def report(self, container):
        return next(each for each in self.status().containers if each.id == container.id)

    async def settled(self):
        await eventually(lambda: self.service.core.reconcilers.progress() < Progress.WRITING)
