"""The tests' view of the API server: requests as its administrator, and copies that watches keep current."""

import asyncio
import json
import re
from collections import Counter
from contextlib import suppress

from agent.kube import node_placement
from agent.kube.access import find_access
from agent.kube.api import Api, ApiError
from agent.kube.watch import Watch

PATIENCE = 60
"""Less than the five minutes after which the scheduler tries a pod again by itself."""
_POLL_SECONDS = 0.25
_MOST_REQUESTS = 8
"""At one time. Each more would cost a TLS handshake."""
_WRITES = re.compile(
    r'\napiserver_request_total{.*dry_run="",.*,resource="(\w*)",.*,subresource="(\w*)",'
    r'verb="(?:POST|PUT|PATCH|DELETE)".* (\d+)'
)


def folder_of(item):
    version, plural = item["apiVersion"], item["kind"].lower() + ("es" if item["kind"].endswith("s") else "s")
    namespace = item["metadata"].get("namespace")
    group = f"/apis/{version}" if "/" in version else f"/api/{version}"
    return f"{group}/namespaces/{namespace}/{plural}" if namespace else f"{group}/{plural}"


def path_of(item):
    return f"{folder_of(item)}/{item['metadata']['name']}"


def name_of(item):
    return item["metadata"]["name"]


def uid_of(item):
    return item["metadata"]["uid"]


class Mirror:
    """A store for a Watch. Each listener gets every version of every object."""

    def __init__(self, version, kind, changed):
        self.items = {}
        """By uid."""
        self.listeners = []
        self._type = {"apiVersion": version, "kind": kind}
        self._changed = changed
        self.folder = folder_of(self._type | {"metadata": {}})

    def __iter__(self):
        return iter(self.items.values())

    def put(self, key, item):
        # The items of a list do not say what they are.
        found = self._type | json.loads(bytes(item))
        self.items[key] = found
        self._tell(found)

    def drop(self, key):
        if found := self.items.pop(key, None):
            self._tell(found)

    def _tell(self, item):
        for listener in self.listeners:
            listener(item)
        self._changed()


class Client:
    def __init__(self, kubeconfig):
        self._api = Api(find_access(kubeconfig, "-"))
        self._change = asyncio.Event()
        self._tasks = set()
        self._fault = None
        self._turns = asyncio.Semaphore(_MOST_REQUESTS)
        self.pods = Mirror("v1", "Pod", self._wake)
        self.placements = Mirror(node_placement.KIND.group_version, node_placement.KIND.name, self._wake)

    async def __aenter__(self):
        for mirror in (self.pods, self.placements):
            watch = Watch(self._api, mirror.folder, mirror.folder, {}, mirror)
            self.in_background(watch.run())
            await self.until(watch.listed.is_set, f"{mirror.folder} is listed")
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._api.aclose()

    async def request(self, method, path, body=None, **query):
        async with self._turns:
            return json.loads(await self._api.request(method, path, body, query))

    async def insist(self, method, path, body=None):
        """Repeat a request until the server is back. Its object may be gone by then."""
        while True:
            try:
                return await self.request(method, path, body)
            except ApiError as error:
                if error.status == 404:
                    return None
                if not error.passing:
                    raise
            await asyncio.sleep(_POLL_SECONDS)

    async def create(self, item):
        return await self.request("POST", folder_of(item), item)

    async def delete(self, item, **options):
        """It may be gone already."""
        await self.insist("DELETE", path_of(item), options or None)

    async def events(self, pod, reason):
        about = f"involvedObject.uid={uid_of(pod)},reason={reason}"
        return [
            x["message"] for x in (await self.request("GET", "/api/v1/events", fieldSelector=about))["items"]
        ]

    async def writes(self):
        """How many requests for a change the server has answered, by its own metrics.

        The keys are such as "pods" and "pods/status". Dry runs are not counted.
        """
        counts, metrics = Counter(), (await self._api.request("GET", "/metrics")).decode()
        for resource, subresource, count in _WRITES.findall(metrics):
            counts[f"{resource}/{subresource}".rstrip("/")] += int(count)
        return counts

    async def token(self, namespace, account, pod=None):
        """With a pod, the token names that pod's node, as the one that a kubelet mounts does."""
        spec = {"expirationSeconds": 86400}
        if pod:
            spec["boundObjectRef"] = {"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"]}
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
        return (await self.request("POST", path, {"spec": spec}))["status"]["token"]

    def in_background(self, work):
        """If it fails, so does the next wait."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    async def until(self, condition, what, patience=PATIENCE):
        """Return the condition's first true value. One that must be awaited is asked less often."""
        try:
            async with asyncio.timeout(patience):
                while not self._fault:
                    change, value = self._change, condition()
                    if asyncio.iscoroutine(value):
                        change, value = asyncio.Event(), await value
                    if value:
                        return value
                    with suppress(TimeoutError):
                        async with asyncio.timeout(_POLL_SECONDS):
                            await change.wait()
        except TimeoutError:
            raise AssertionError(f"waited {patience} s in vain until {what}") from None
        fault, self._fault = self._fault, None
        raise fault

    def _wake(self):
        self._change.set()
        self._change = asyncio.Event()

    def _ended(self, task):
        self._tasks.discard(task)
        if not task.cancelled():
            self._fault = self._fault or task.exception()
