"""FakeRuntime's pods, containers and cgroups, with NRI's own library doing the talking."""

import asyncio
import base64
import json
import re
from pathlib import Path

from nri_proto.dispatch import EVENTS
from nri_proto.generated import nri_pb2 as api
from tests.support.runtime import PATIENCE, CallFailed, Dropped, FakeRuntime

BUILD = Path(__file__).parents[2] / "build"
_JOINED = re.compile(r'plugin ".*" connected')
_LEFT = re.compile(r'connection to plugin ".*" closed|closing plugin')


class GoRuntime(FakeRuntime):
    """`release` is "oldest" or "newest". Executables in `plugins` are launched as containerd would."""

    def __init__(self, release, socket_path, *, cgroup_root=None, timeout=PATIENCE):
        super().__init__(socket_path, cgroup_root=cgroup_root, timeout=timeout)
        self.driver = BUILD / f"driver-{release}"
        self.plugins = self.socket_path.with_name("plugins")
        self.log = []
        """The library's log, as level and text."""
        self.waited = 0.0
        """Seconds spent in the library on events, so far."""
        self.synchronize_seconds = None
        self._process = None

    @property
    def joined(self):
        return self._ready.is_set()

    @property
    def complaints(self):
        return [text for level, text in self.log if level != "info"]

    async def listen(self):
        if not self.driver.exists():
            raise FileNotFoundError(f"{self.driver} is missing: `make conformance` builds it, with Go")
        self._results = asyncio.Queue()
        self._listening = asyncio.Event()
        self._process = await asyncio.create_subprocess_exec(
            self.driver,
            *("-socket", self.socket_path, "-plugins", self.plugins, "-timeout", f"{self.timeout}s"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            limit=1 << 28,
        )
        self._reader = asyncio.create_task(self._read())
        await asyncio.wait_for(self._listening.wait(), PATIENCE)
        if self.plugins.exists():
            self._ready.set()

    async def shut_down(self):
        if self._process is not None:
            self._process.stdin.close()
            await self._process.wait()
            await self._reader
            self._process = None
        self._ready.clear()

    async def disconnected(self):
        async with asyncio.timeout(PATIENCE):
            while self._ready.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def send(self, event, pod, container=None, resources=None):
        if self._process is None:
            return b""
        request = api.EventRequest(pod=pod, container=container, resources=resources)
        async with self.lock:
            joined = self._ready.is_set()
            payload, seconds = await self.command(EVENTS[event][0], request.SerializeToString())
        if joined and not self._ready.is_set():
            raise Dropped(self.log[-1][1])
        self.waited += seconds
        return payload

    async def command(self, method, payload=b""):
        """The reply, and the seconds that the library took."""
        line = json.dumps({"method": method, "payload": base64.b64encode(payload).decode()})
        self._process.stdin.write(f"{line}\n".encode())
        result = await self._results.get()
        if result["error"]:
            raise CallFailed(None, result["error"])
        return base64.b64decode(result["payload"] or ""), result["seconds"]

    async def _read(self):
        async for line in self._process.stdout:
            match json.loads(line):
                case {"note": "listening"}:
                    self._listening.set()
                case {"note": "synchronize"}:
                    self._synchronizing = asyncio.create_task(self._send_snapshot())
                case {"note": level, "text": text}:
                    self._take_note(level, text)
                case result:
                    self._results.put_nowait(result)
        self._results.put_nowait({"error": "the driver has ended"})

    def _take_note(self, level, text):
        self.log.append((level, text))
        if _LEFT.match(text):
            self._ready.clear()
        elif _JOINED.match(text):
            # Queued behind the snapshot's task, so that its updates are applied first.
            asyncio.get_running_loop().call_soon(self._ready.set)

    async def _send_snapshot(self):
        async with self.lock:
            live = [each for each in self.containers.values() if each.state != api.CONTAINER_STOPPED]
            snapshot = api.SynchronizeRequest(pods=self.pods.values(), containers=live).SerializeToString()
            try:
                payload, self.synchronize_seconds = await self.command("Synchronize", snapshot)
            except CallFailed as error:
                self.log.append(("error", f"Synchronize failed: {error}"))
            else:
                self._apply(api.SynchronizeResponse.FromString(payload).update)
