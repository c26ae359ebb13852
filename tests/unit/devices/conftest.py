import asyncio
import tempfile
from functools import cached_property
from pathlib import Path

import pytest

from agent.config.model import Devices
from agent.devices import plugins
from agent.devices.resolver import DeviceResolver
from tests.support.podresources import FakePodResources
from tests.support.sysfs import Tree
from tests.unit.devices.support import SPEC


class Node:
    """Four NUMA nodes of two CPUs, and a resolver that reads them when it is first used."""

    def __init__(self, folder, socket_path):
        self.folder = folder
        self.mount_table = folder / "mountinfo"
        self.socket_path = socket_path
        self.late = asyncio.Queue()
        self.resolver = None

    @cached_property
    def tree(self):
        return Tree(self.folder, SPEC)

    def start(self, wait=60):
        self.settings = Devices(
            wait_seconds=wait, pod_resources_socket=self.socket_path, mount_table=str(self.mount_table)
        )
        self.resolver = DeviceResolver(
            self.tree.root, self.tree.read(), self.settings, lambda *late: self.late.put_nowait(late)
        )
        return self.resolver


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        yield str(Path(folder, "kubelet.sock"))


@pytest.fixture
async def kubelet(socket_path):
    async with FakePodResources(socket_path) as fake:
        yield fake


@pytest.fixture
async def node(tmp_path, socket_path, monkeypatch):
    monkeypatch.setattr(plugins, "_CALL_SECONDS", 3600)  # a call that timed out would be made again
    made = Node(tmp_path, socket_path)
    yield made
    if made.resolver:
        made.resolver.close()
