"""A container runtime's side of NRI on a real Unix socket, as strict as containerd is.

async with FakeRuntime(socket_path, cgroup_root=tmp_path / "cgroup") as runtime:
    ...  # start the plugin
    await runtime.synchronized()
    pod = make_pod("shop")
    db = await runtime.launch(pod, make_container(pod, "db", cpu=2000))
    assert runtime.cpuset(db) == ("2-3", "0")
"""

import asyncio
import contextlib
import itertools
from pathlib import Path

from nri_proto import wire
from nri_proto.dispatch import EVENTS
from nri_proto.framing import MUX_HEADER, REQUEST, RESPONSE, TTRPC_HEADER, MuxDecoder, TtrpcDecoder
from nri_proto.generated import nri_pb2 as api
from nri_proto.generated import ttrpc_pb2
from tests.support.files import read_whole, remove_whole, write_whole
from tests.support.kubelet import cgroup_directory

PATIENCE = 60
_ANSWERED = {api.CREATE_CONTAINER, api.UPDATE_CONTAINER, api.STOP_CONTAINER}
_GO_BUFFER = 4096


class CallFailed(Exception):
    """The plugin answered with an error status. For a refusal, str() is what the pod's owner sees."""

    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


class Dropped(Exception):
    """The plugin timed out, hung up or broke the protocol."""


class PluginLink:
    """One plugin's connection. `requests` holds every method that it called on the runtime."""

    def __init__(self, reader, writer, timeout, refuse_registration=""):
        self.timeout = timeout
        self.requests = []
        self.registration = asyncio.get_running_loop().create_future()
        self._refuse_registration = refuse_registration
        self._writer = writer
        self._streams = itertools.count(1, 2)
        self._waiting = {}
        self.closed = asyncio.create_task(self._read(reader))

    async def call(self, method, payload=b"", *, service=wire.PLUGIN_SERVICE):
        if self.closed.done():
            raise Dropped(self.closed.result())
        stream = next(self._streams)
        self._waiting[stream] = answer = asyncio.get_running_loop().create_future()
        nanoseconds = int(self.timeout * 1e9)
        request = ttrpc_pb2.Request(service=service, method=method, payload=payload, timeout_nano=nanoseconds)
        self._write(wire.PLUGIN_CONNECTION, stream, REQUEST, request.SerializeToString())
        await asyncio.wait([answer, self.closed], timeout=self.timeout, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            self.close()
            raise Dropped(self.closed.result() if self.closed.done() else f"{method} timed out")
        response = ttrpc_pb2.Response.FromString(answer.result())
        if response.status.code:
            raise CallFailed(response.status.code, response.status.message)
        return response.payload

    def fileno(self):
        return self._writer.get_extra_info("socket").fileno()

    def close(self):
        self._writer.transport.abort()

    def _write(self, connection, stream, kind, body):
        message = TTRPC_HEADER.pack(len(body), stream, kind, 0) + body
        for part in (message[:_GO_BUFFER], message[_GO_BUFFER:]):
            if part:
                self._writer.write(MUX_HEADER.pack(connection, len(part)) + part)

    async def _read(self, reader):
        mux, decoders = MuxDecoder(), {1: TtrpcDecoder(), 2: TtrpcDecoder()}
        inside_message = {1: False, 2: False}
        try:
            with contextlib.suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    for connection, payload in mux.feed(data):
                        if not inside_message[connection] and len(payload) > _GO_BUFFER:
                            return f"a first frame of {len(payload)} bytes"
                        messages = decoders[connection].feed(payload)
                        inside_message[connection] = not messages
                        for stream, kind, body in messages:
                            if kind == REQUEST:
                                self._serve(stream, ttrpc_pb2.Request.FromString(body))
                            elif stream not in self._waiting:
                                return f"a second answer on stream {stream}"
                            else:
                                self._waiting.pop(stream).set_result(body)
            return "the connection was closed"
        finally:
            self.close()

    def _serve(self, stream, request):
        self.requests.append(request.method)
        status = ttrpc_pb2.Status(
            code=2 if self._refuse_registration else 0, message=self._refuse_registration
        )
        response = ttrpc_pb2.Response(status=status)
        self._write(wire.RUNTIME_CONNECTION, stream, RESPONSE, response.SerializeToString())
        if request.method == "RegisterPlugin" and not self._refuse_registration:
            self.registration.set_result(api.RegisterPluginRequest.FromString(request.payload))


class FakeRuntime:
    """Keeps pods and containers across plugin connections, and works on without a plugin, as runtimes do.

    Unlike a real one it raises Dropped when it loses the plugin during a call, so that no test misses that.
    With `cgroup_root` it also plays runc on a plain directory. Without `named_methods` it is NRI before 0.12.
    """

    def __init__(
        self, socket_path, *, cgroup_root=None, named_methods=True, timeout=PATIENCE, part_size=None
    ):
        self.socket_path = Path(socket_path)
        self.cgroup_root = cgroup_root
        self.named_methods = named_methods
        self.timeout = timeout
        self.part_size = part_size
        """Split Synchronize into parts of this many pods and containers."""
        self.config = ""
        self.refuse_registration = ""
        self.pods = {}
        self.containers = {}
        """By id, with the stored resources: adjustments and updates applied, direct cgroup writes not."""
        self.updates = []
        """Every ContainerUpdate that the plugin returned."""
        self.links = []
        self.events = 0
        """The mask that the plugin asked for."""
        self.lock = asyncio.Lock()
        """Hold it to keep a plugin waiting for its handshake."""
        self._ready = asyncio.Event()
        self._server = None
        self._handshakes = []
        if cgroup_root is not None:
            cgroup_root.mkdir(parents=True, exist_ok=True)
            (cgroup_root / "cgroup.controllers").write_text("cpuset cpu io memory hugetlb pids\n")

    async def __aenter__(self):
        await self.listen()
        return self

    async def __aexit__(self, *_):
        await self.shut_down()

    async def listen(self):
        self._server = await asyncio.start_unix_server(self.accept, self.socket_path)

    async def shut_down(self):
        """Stop as containerd does: containers stay. `listen` brings it back."""
        if self._server is not None:
            self._server.close()
        self.socket_path.unlink(missing_ok=True)
        await self.drop_plugin()

    async def drop_plugin(self):
        self._ready.clear()
        for link in self.links:
            link.close()
        await asyncio.gather(*self._handshakes)

    async def synchronized(self):
        """Wait until a plugin is connected and has answered Synchronize."""
        await asyncio.wait_for(self._ready.wait(), PATIENCE)

    async def disconnected(self):
        """Wait until the latest plugin has gone."""
        await asyncio.wait_for(asyncio.shield(self._handshakes[-1]), PATIENCE)

    def accept(self, reader, writer):
        self.links.append(link := PluginLink(reader, writer, self.timeout, self.refuse_registration))
        self._handshakes.append(asyncio.create_task(self._attend(link)))

    async def _attend(self, link):
        await asyncio.wait([link.registration, link.closed], return_when=asyncio.FIRST_COMPLETED)
        with contextlib.suppress(Dropped):
            async with self.lock:
                await self._configure(link)
                await self._synchronize(link)
                self._ready.set()
        await link.closed
        if link is self.links[-1]:
            self._ready.clear()

    async def _configure(self, link):
        request = api.ConfigureRequest(
            config=self.config, runtime_name="containerd", runtime_version="1.7.24"
        )
        if self.named_methods:
            request.runtime_version, request.nri_version = "2.3.4", "v0.12.0"
            request.request_timeout = int(self.timeout * 1000)
        self.events = api.ConfigureResponse.FromString(await link.call("Configure", _bytes(request))).events
        assert 0 < self.events <= 0x7FF, f"the event mask {self.events:#x} does not suit every runtime"

    async def _synchronize(self, link):
        pods = list(self.pods.values())
        containers = [each for each in self.containers.values() if each.state != api.CONTAINER_STOPPED]
        total = max(len(pods), len(containers), 1)
        size = self.part_size or total
        for start in range(0, total, size):
            end = start + size
            part = api.SynchronizeRequest(
                pods=pods[start:end], containers=containers[start:end], more=end < total
            )
            response = api.SynchronizeResponse.FromString(await link.call("Synchronize", _bytes(part)))
            assert response.more == part.more
            assert not (part.more and response.update), "only the last part may carry updates"
        self._apply(response.update)

    async def send(self, event, pod, container=None, resources=None):
        """Send one event and change nothing here: for late or repeated ones. Returns the payload."""
        async with self.lock:
            if not self._ready.is_set() or not self.events >> (event - 1) & 1:
                return b""
            if self.named_methods or event in _ANSWERED:
                request = api.EventRequest(pod=pod, container=container, resources=resources)
                return await self.links[-1].call(EVENTS[event][0], _bytes(request))
            change = api.StateChangeEvent(event=event, pod=pod, container=container)
            return await self.links[-1].call("StateChange", _bytes(change))

    async def run_pod(self, pod):
        self.pods[pod.id] = pod
        await self.send(api.RUN_POD_SANDBOX, pod)

    async def create(self, pod, container):
        """Returns the CreateContainerResponse, or raises CallFailed with the refusal."""
        response = api.CreateContainerResponse.FromString(
            await self.send(api.CREATE_CONTAINER, pod, container)
        )
        assert container.id not in {update.container_id for update in response.update}
        container.linux.resources.MergeFrom(response.adjust.linux.resources)
        container.mounts.extend(response.adjust.mounts)
        container.env.extend(f"{pair.key}={pair.value}".encode() for pair in response.adjust.env)
        self._apply(response.update)
        container.state = api.CONTAINER_CREATED
        self.containers[container.id] = container
        await self.send(api.POST_CREATE_CONTAINER, pod, container)
        return response

    async def start(self, container):
        pod = self.pods[container.pod_sandbox_id]
        if self.cgroup_root is not None:
            self._make_cgroup(container)
        await self.send(api.START_CONTAINER, pod, container)
        container.state = api.CONTAINER_RUNNING
        await self.send(api.POST_START_CONTAINER, pod, container)

    async def launch(self, pod, container):
        """Run the pod if it is new, then create and start the container, and return it."""
        if pod.id not in self.pods:
            await self.run_pod(pod)
        await self.create(pod, container)
        await self.start(container)
        return container

    async def resize(self, container, resources):
        """The kubelet's UpdateContainerResources, which writes the stored cpuset over the cgroup's."""
        pod = self.pods[container.pod_sandbox_id]
        response = api.UpdatesResponse.FromString(
            await self.send(api.UPDATE_CONTAINER, pod, container, resources)
        )
        container.linux.resources.MergeFrom(resources)
        self._apply(response.update)
        self._write_cgroup(container)
        await self.send(api.POST_UPDATE_CONTAINER, pod, container)
        return response

    async def stop(self, container):
        container.state = api.CONTAINER_STOPPED
        if self.cgroup_root is not None:
            remove_whole(self.cgroup(container))
        payload = await self.send(api.STOP_CONTAINER, self.pods[container.pod_sandbox_id], container)
        self._apply(api.UpdatesResponse.FromString(payload).update)

    async def remove(self, container):
        if container.state != api.CONTAINER_STOPPED:
            await self.stop(container)
        del self.containers[container.id]
        await self.send(api.REMOVE_CONTAINER, self.pods[container.pod_sandbox_id], container)

    async def remove_pod(self, pod):
        for container in [each for each in self.containers.values() if each.pod_sandbox_id == pod.id]:
            await self.remove(container)
        await self.send(api.STOP_POD_SANDBOX, pod)
        del self.pods[pod.id]
        await self.send(api.REMOVE_POD_SANDBOX, pod)

    def cgroup(self, container):
        return self.cgroup_root / cgroup_directory(self.pods[container.pod_sandbox_id], container)

    def cpuset(self, container):
        """CPUs and memory nodes: the cgroup's if there is one, or else the stored ones. Empty is all."""
        if self.cgroup_root is not None and self.cgroup(container).is_dir():
            return tuple(
                read_whole(self.cgroup(container) / f"cpuset.{part}").strip() for part in ("cpus", "mems")
            )
        return container.linux.resources.cpu.cpus, container.linux.resources.cpu.mems

    def _apply(self, updates):
        assert len({update.container_id for update in updates}) == len(updates), (
            "two updates for one container"
        )
        self.updates += updates
        for update in updates:
            if container := self.containers.get(update.container_id):
                container.linux.resources.MergeFrom(update.linux.resources)
                if container.state == api.CONTAINER_RUNNING:
                    self._write_cgroup(container)

    def _make_cgroup(self, container):
        folder, stored = self.cgroup(container), container.linux.resources.cpu
        folder.mkdir(parents=True, exist_ok=True)
        write_whole(folder / "cpuset.cpus", f"{stored.cpus}\n")
        write_whole(folder / "cpuset.mems", f"{stored.mems}\n")

    def _write_cgroup(self, container):
        if self.cgroup_root is not None and self.cgroup(container).is_dir():
            stored = container.linux.resources.cpu
            for name, value in (("cpuset.cpus", stored.cpus), ("cpuset.mems", stored.mems)):
                if value:
                    write_whole(self.cgroup(container) / name, f"{value}\n")


def _bytes(message):
    return message.SerializeToString()
