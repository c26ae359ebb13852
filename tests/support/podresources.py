"""The kubelet's PodResources API, on a real gRPC socket.

async with FakePodResources(path) as kubelet:
    kubelet.allocate("default", "train", "main", "nvidia.com/gpu", nodes=[1])
"""

import asyncio

from grpclib.const import Cardinality, Handler
from grpclib.server import Server

from agent.kube.generated.podresources_pb2 import ListRequest, ListResponse


class FakePodResources:
    def __init__(self, path):
        self.path = str(path)
        self.response = ListResponse()
        self.calls = 0
        self.called = asyncio.Event()
        self.answering = asyncio.Event()
        """Clear it to stall calls. Each still answers with what was allocated when it came."""
        self.answering.set()
        self.errors = []
        """What the next calls raise."""

    def allocate(self, namespace, pod, container, resource, nodes=(), ids=("device-0",)):
        listed = self.response.pods.add(namespace=namespace, name=pod).containers.add(name=container)
        devices = listed.devices.add(resource_name=resource, device_ids=ids)
        for node in nodes:
            devices.topology.nodes.add(id=node)

    async def __aenter__(self):
        self._server = Server([self])
        await self._server.start(path=self.path)
        return self

    async def __aexit__(self, *_):
        self.answering.set()
        self._server.close()
        await self._server.wait_closed()

    def __mapping__(self):
        handler = Handler(self._list, Cardinality.UNARY_UNARY, ListRequest, ListResponse)
        return {"/v1.PodResourcesLister/List": handler}

    async def _list(self, stream):
        await stream.recv_message()
        response = ListResponse.FromString(self.response.SerializeToString())
        self.calls += 1
        self.called.set()
        await self.answering.wait()
        if self.errors:
            raise self.errors.pop(0)
        await stream.send_message(response)
