"""A stand-in API server that only lists and watches, and is quick enough for 100,000 pods."""

import asyncio

import msgspec
from aiohttp import web

from agent.kube.node_placement import KIND

PATHS = {"pods": "/api/v1/pods", "nodeplacements": KIND.folder, "claims": "/api/v1/persistentvolumeclaims"}
_FIELDS = {f"f:field{number}": {".": {}, "f:name": {}, "f:value": {}} for number in range(80)}
_BULK = msgspec.Raw(msgspec.json.encode([{"manager": "kubelet", "fieldsV1": _FIELDS}]))
"""It brings a pod to the 5 kB of a real one."""


def _served(item):
    return item | {"metadata": item["metadata"] | {"managedFields": _BULK}} if item["kind"] == "Pod" else item


class Api:
    def __init__(self, pods, placements):
        self._listed = {"pods": pods, "nodeplacements": placements, "claims": []}
        self._watchers = {}
        self._closed = asyncio.Event()

    async def __aenter__(self):
        application = web.Application()
        for resource, path in PATHS.items():
            application.router.add_get(path, self._get, name=resource)
        application.router.add_patch("/{rest:.*}", self._patch)
        self._runner = web.AppRunner(application, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        self._closed.set()
        await self._runner.cleanup()

    async def announce(self, resource, change, item):
        await self._watchers[resource].write(
            msgspec.json.encode({"type": change, "object": _served(item)}) + b"\n"
        )

    async def _get(self, request):
        resource = request.match_info.route.name
        if "watch" in request.query:
            self._watchers[resource] = response = web.StreamResponse()
            await response.prepare(request)
            await self._closed.wait()
            return response
        items, start = self._listed[resource], int(request.query.get("continue", 0))
        end = start + int(request.query["limit"])
        metadata = {"resourceVersion": "1", "continue": str(end) if end < len(items) else ""}
        page = {"metadata": metadata, "items": list(map(_served, items[start:end]))}
        return web.Response(body=msgspec.json.encode(page))

    async def _patch(self, _):
        return web.Response(body=b"{}")
