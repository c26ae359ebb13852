"""A small Kubernetes API server on loopback: lists, watches and writes, and the ways in which they fail."""

import asyncio
import copy
import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlsplit

import h11

NODE = "node-a"
TOKEN = "first-token"
_KINDS = {
    "Pod": "pods",
    "Node": "nodes",
    "Event": "events",
    "PodDisruptionBudget": "poddisruptionbudgets",
    "NodeResourceTopology": "noderesourcetopologies",
    "NodePlacement": "nodeplacements",
    "DaemonSet": "daemonsets",
    "Lease": "leases",
    "PersistentVolumeClaim": "persistentvolumeclaims",
    "PersistentVolume": "persistentvolumes",
}


@dataclass(frozen=True)
class Call:
    verb: str
    """list, watch, get, create, update, patch or delete."""
    resource: str
    namespace: str
    name: str
    query: dict
    body: dict | None


def pod_object(name, uid=None, *, namespace="default", node=NODE, labels=None, metadata=None, **spec):
    identity = {"name": name, "namespace": namespace, "uid": uid or f"uid-{name}", "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": identity | (metadata or {}),
        "spec": {"nodeName": node, "priority": 0, "containers": [{"name": "app"}], **spec},
        "status": {"phase": "Pending"},
    }


def node_object(name=NODE, labels=None):
    metadata = {"name": name, "uid": f"uid-{name}", "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata}


def budget_object(name, selector, allowed, namespace="default"):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name, "namespace": namespace, "uid": f"uid-{name}"},
        "spec": {"minAvailable": 1} | ({} if selector is None else {"selector": selector}),
        "status": {"disruptionsAllowed": allowed},
    }


class FakeApiServer:
    """Use it with `async with`. It starts with one Node."""

    def __init__(self, tls=None):
        self.token = TOKEN
        self.calls = []
        self.refusals = {}
        """The status with which to answer, by resource, or by resource and namespace."""
        self.retry_after = None
        """The Retry-After header of a refusal."""
        self.revoked = set()
        """The client certificates, in DER, that get a 401, as an expired one does on an open connection."""
        self.cached = True
        """Whether lists can come from a watch cache, which ignores a limit."""
        self.etcd_reads = 0
        self.stalled = False
        """Take requests and never answer them."""
        self.port = 0
        self._tls = tls
        self._objects = defaultdict(dict)
        self._history = []
        self._forgotten = 0
        self._watchers = []
        self._connections = {}
        self._server = None
        self._away = False
        self.put(node_object())

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=self._tls)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self.stop()

    async def start(self):
        self._away = False

    async def stop(self):
        """Hang up on everybody until `start`. The port stays ours, or another process could take it."""
        self._away = True
        tasks = list(self._connections)
        for writer in self._connections.values():
            writer.transport.abort()
        await asyncio.gather(*tasks)

    @property
    def url(self):
        return f"{'https' if self._tls else 'http'}://127.0.0.1:{self.port}"

    def write_kubeconfig(self, path):
        """For `nearfar run --kubeconfig PATH --node-name node-a`."""
        config = {
            "current-context": "fake",
            "contexts": [{"name": "fake", "context": {"cluster": "fake", "user": "fake"}}],
            "clusters": [{"name": "fake", "cluster": {"server": self.url}}],
            "users": [{"name": "fake", "user": {"token": self.token}}],
        }
        path.write_text(json.dumps(config))
        return path

    def objects(self, resource):
        return list(self._objects[resource].values())

    def called(self, resource, *verbs):
        return [call for call in self.calls if call.resource == resource and call.verb in verbs]

    def put(self, item):
        resource, key = _place_of(item)
        before = self._objects[resource].get(key)
        item = copy.deepcopy(item)
        item["metadata"]["resourceVersion"] = str(self._version + 1)
        self._objects[resource][key] = item
        self._announce(resource, before, item)
        return item

    def delete(self, item):
        resource, key = _place_of(item)
        self._announce(resource, self._objects[resource].pop(key), None)

    def compact(self):
        """Forget the history, so that a watch from an older version gets 410 Gone."""
        self._forgotten = self._version
        self._history.clear()

    def mute_watchers(self):
        """The open watches hear no more, as behind a proxy that has lost the server."""
        self._watchers = []

    def send_to_watchers(self, resource, data):
        for call, connection, writer in self._watchers:
            if call.resource == resource:
                writer.write(connection.send(h11.Data(data=data)))

    @property
    def _version(self):
        return self._forgotten + len(self._history)

    def _announce(self, resource, before, after):
        change = (self._version + 1, resource, before, after)
        self._history.append(change)
        for call, connection, writer in self._watchers:
            if (line := _watch_line(call, *change)) and not writer.is_closing():
                writer.write(connection.send(h11.Data(data=line)))

    async def _serve(self, reader, writer):
        self._connections[asyncio.current_task()] = writer
        connection = h11.Connection(h11.SERVER)
        try:
            with suppress(OSError, h11.RemoteProtocolError):
                while not self._away and await self._exchange(connection, reader, writer):
                    connection.start_next_cycle()
        finally:
            del self._connections[asyncio.current_task()]
            writer.close()

    async def _exchange(self, connection, reader, writer):
        request, body = await _read_request(connection, reader)
        if request is None or self._away:
            return False
        call = _call_of(request, body)
        self.calls.append(call)
        if self.stalled:
            await reader.read()
            return False
        tls = writer.get_extra_info("ssl_object")
        revoked = tls and tls.getpeercert(binary_form=True) in self.revoked
        if revoked or dict(request.headers).get(b"authorization") != f"Bearer {self.token}".encode():
            status, answer = _failure(401, "Unauthorized")
        elif refusal := self.refusals.get(call.resource) or self.refusals.get(
            (call.resource, call.namespace)
        ):
            status, answer = _failure(refusal, f"{call.resource} is refused")
        elif call.verb == "watch":
            await self._watch(call, connection, reader, writer)
            return False
        else:
            status, answer = self._answer(call)
        response = _response(status, self.retry_after if status >= 400 else None)
        for event in (response, h11.Data(data=json.dumps(answer).encode()), h11.EndOfMessage()):
            writer.write(connection.send(event))
        return connection.our_state is h11.DONE

    async def _watch(self, call, connection, reader, writer):
        writer.write(connection.send(_response(200)))
        since = int(call.query["resourceVersion"])
        if since < self._forgotten:
            gone = {"type": "ERROR", "object": _failure(410, "too old resource version")[1]}
            writer.write(connection.send(h11.Data(data=json.dumps(gone).encode() + b"\n")))
            writer.write(connection.send(h11.EndOfMessage()))
            return
        for change in self._history[since - self._forgotten :]:
            if line := _watch_line(call, *change):
                writer.write(connection.send(h11.Data(data=line)))
        watcher = (call, connection, writer)
        watchers = self._watchers
        watchers.append(watcher)
        try:
            await reader.read()
        finally:
            watchers.remove(watcher)

    def _list(self, call):
        version, limit = call.query.get("resourceVersion"), int(call.query.get("limit", 0))
        if version and "continue" in call.query:
            return _failure(400, "specifying resource version is not allowed when using continue")
        if version and int(version) > self._version:
            return _failure(504, f"Timeout: Too large resource version: {version}, current: {self._version}")
        items = [item for item in self.objects(call.resource) if _selected(call, item)]
        metadata = {"resourceVersion": str(self._version)}
        if self.cached and version and (version == "0" or not limit):
            return 200, {"metadata": metadata, "items": items}
        self.etcd_reads += 1
        start = int(call.query.get("continue", 0))
        end = start + (limit or len(items))
        metadata |= {"continue": str(end)} if end < len(items) else {}
        return 200, {"metadata": metadata, "items": items[start:end]}

    def _evict(self, call):
        """The pod is only marked as deleted, as it is until its kubelet has stopped it."""
        pod, options = self._objects["pods"].get((call.namespace, call.name)), call.body["deleteOptions"]
        if pod is None:
            return _failure(404, "not found")
        metadata = pod["metadata"]
        if options.get("preconditions", {}).get("uid", metadata["uid"]) != metadata["uid"]:
            return _failure(409, "the UID in the precondition does not match")
        for budget in self.objects("poddisruptionbudgets"):
            selects = budget["spec"]["selector"]["matchLabels"].items() <= metadata["labels"].items()
            if selects and not budget["status"]["disruptionsAllowed"]:
                return _failure(429, "Cannot evict pod as it would violate the pod's disruption budget.")
        if not options.get("dryRun"):
            self.put(pod | {"metadata": metadata | {"deletionTimestamp": "2026-01-01T00:00:00Z"}})
        return 201, {"kind": "Status", "status": "Success"}

    def _answer(self, call):
        if call.verb == "list":
            return self._list(call)
        if call.resource == "pods/eviction":
            return self._evict(call)
        stored = self._objects[call.resource].get((call.namespace, call.name))
        if call.verb == "create":
            return _failure(409, "already exists") if stored else (201, self.put(call.body))
        if stored is None:
            return _failure(404, "not found")
        if call.verb == "update":
            current = call.body["metadata"].get("resourceVersion") == stored["metadata"]["resourceVersion"]
            return (200, self.put(call.body)) if current else _failure(409, "it has been modified")
        if call.verb == "delete":
            self.delete(stored)
        return 200, self.put(stored | call.body) if call.verb == "patch" else stored


def _place_of(item):
    return _KINDS[item["kind"]], (item["metadata"].get("namespace", ""), item["metadata"]["name"])


def _failure(status, message):
    return status, {"kind": "Status", "status": "Failure", "code": status, "message": message}


def _response(status, retry_after=None):
    headers = [("Content-Type", "application/json"), *([("Retry-After", retry_after)] if retry_after else [])]
    return h11.Response(status_code=status, headers=headers)


async def _read_request(connection, reader):
    request, body = None, b""
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if event is h11.NEED_DATA:
            connection.receive_data(await reader.read(65536))
        elif isinstance(event, h11.Request):
            request = event
        elif isinstance(event, h11.Data):
            body += event.data
        else:
            return None, b""
    return request, body


def _call_of(request, body):
    url = urlsplit(request.target.decode())
    parts = url.path.split("/")[3 if url.path.startswith("/api/") else 4 :]
    namespace, parts = (parts[1], parts[2:]) if parts[0] == "namespaces" else ("", parts)
    query, item = dict(parse_qsl(url.query)), json.loads(body) if body else None
    verb = {b"POST": "create", b"PUT": "update"}.get(request.method, request.method.decode().lower())
    name = item["metadata"]["name"] if verb == "create" else "".join(parts[1:])
    if verb == "get" and not name:
        verb = "watch" if "watch" in query else "list"
    resource = "pods/eviction" if parts[2:] == ["eviction"] else parts[0]
    return Call(verb, resource, namespace, name, query, item)


def _selected(call, item):
    for term in filter(None, call.query.get("fieldSelector", "").split(",")):
        path, wanted = term.split("=")
        section, key = path.removesuffix("!").split(".")
        if (item[section].get(key) == wanted) == path.endswith("!"):
            return False
    return True


def _watch_line(call, version, resource, before, after):
    if resource != call.resource:
        return None
    was, now = (item is not None and _selected(call, item) for item in (before, after))
    if not (was or now):
        return None
    item = after if now else before | {"metadata": before["metadata"] | {"resourceVersion": str(version)}}
    kind = "DELETED" if not now else "MODIFIED" if was else "ADDED"
    return json.dumps({"type": kind, "object": item}).encode() + b"\n"
