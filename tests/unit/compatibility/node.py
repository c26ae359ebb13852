"""A node of plain directories and a fake runtime, with `nearfar run` on it as a real process."""

import asyncio
import json
import os
import sys
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import agent
from tests.support.files import read_whole, write_whole
from tests.support.runtime import PATIENCE, FakeRuntime
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs

CHECKOUT = Path(agent.__file__).parents[1]
"""The code under test: this repository's, or a release's while that is being recorded."""
_AGENTS_VARIABLES = ("NEARFAR_", "NRI_", "NODE_NAME", "KUBERNETES_", "POD_UID")


class Node:
    def __init__(self, folder, machine, config):
        self.folder = folder
        self.cgroup_root, self.state = folder / "cgroup", folder / "state"
        self.runtime = FakeRuntime(folder / "nri.sock", cgroup_root=self.cgroup_root)
        write_sysfs(synthetic_machine(machine), folder / "sys")
        (folder / "mountinfo").touch()
        self.configure(config)
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_AGENTS_VARIABLES)},
            "NEARFAR_NRI_SOCKET": str(self.runtime.socket_path),
            "NEARFAR_SYSFS": f"{folder}/sys",
            "NEARFAR_CGROUP_ROOT": str(self.cgroup_root),
            "NEARFAR_STATUS_SOCKET": f"{self.state}/status.sock",
            "NEARFAR_KUBELET_DIR": f"{folder}/kubelet",
            "NEARFAR_CONFIG": f"{folder}/config.yaml",
            "PYTHONPATH": str(CHECKOUT),
        }

    def configure(self, config):
        folder = self.folder
        settings = {
            "devices": {"podResourcesSocket": f"{folder}/kubelet.sock", "mountTable": f"{folder}/mountinfo"},
            # No move is held back for later, so one round of the rebalancer shows them all.
            "rebalancer": {"coolDownSeconds": 0, "movesPerMinute": 1000},
            "startWaitSeconds": 1.5,
            "driftIntervalSeconds": 0.02,
        }
        (folder / "config.yaml").write_text(json.dumps(settings | config))

    @asynccontextmanager
    async def agent(self, *options):
        """Run the agent until the block ends. By then it has written its record and logged no error."""
        command = [sys.executable, "-P", *["-B"] * sys.dont_write_bytecode, "-m", "agent", "run"]
        process = await asyncio.create_subprocess_exec(
            *command, *options, env=self.environment, stderr=asyncio.subprocess.PIPE
        )
        log = asyncio.create_task(process.stderr.read())
        ready = asyncio.create_task(self.runtime.synchronized())
        try:
            await asyncio.wait([log, ready], return_when=asyncio.FIRST_COMPLETED)
            assert not log.done(), log.result().decode()
            await ready
            yield
            process.terminate()
            status = await asyncio.wait_for(process.wait(), PATIENCE)
            lines = (await log).decode().splitlines()
            assert status == 0, lines
            assert [line for line in lines if json.loads(line)["level"] == "error"] == []
        finally:
            ready.cancel()
            if process.returncode is None:
                process.kill()
            await process.wait()

    async def request(self, method, path):
        """Return the HTTP status and the body of the status socket's answer."""
        reader, writer = await asyncio.open_unix_connection(self.state / "status.sock")
        writer.write(f"{method} {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = (await reader.read()).decode().partition("\r\n\r\n")
        writer.close()
        return int(head.split()[1]), body

    async def settled_status(self):
        """Let the rebalancer come to rest, and return the status."""
        for method, path in (("POST", "/v1/rebalance"), ("GET", "/v1/status")):
            code, body = await self.request(method, path)
            assert code == 200, body
        return json.loads(body)

    async def launch(self, pod, container):
        """Create and start a container, with the quotas that the kubelet and runc would write."""
        if pod.id not in self.runtime.pods:
            await self.runtime.run_pod(pod)
        await self.runtime.create(pod, container)
        cgroup = self.runtime.cgroup(container)
        cgroup.mkdir(parents=True)
        for folder, values in ((cgroup.parent, pod.linux.pod_resources), (cgroup, container.linux.resources)):
            if not (folder / "cpu.max").exists():
                write_whole(folder / "cpu.max", f"{values.cpu.quota.value or 'max'} 100000\n")
        await self.runtime.start(container)

    def cgroups(self):
        """Return the files of each pod's and container's cgroup, by its path."""
        found = {}
        for path in sorted(self.cgroup_root.glob("*/**/cpu*")):
            folder = str(path.parent.relative_to(self.cgroup_root))
            found.setdefault(folder, {})[path.name] = read_whole(path).strip()
        return found


@asynccontextmanager
async def new_node(machine, config):
    # A socket's path is limited to about 100 bytes, which pytest's own folders can exceed.
    with TemporaryDirectory() as folder:
        node = Node(Path(folder), machine, config)
        async with node.runtime:
            yield node
