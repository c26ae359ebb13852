"""The devices that device plugins gave a pod, asked of the kubelet with as few calls as can be."""

import asyncio
from collections.abc import Mapping
from itertools import cycle
from typing import TYPE_CHECKING

from agent.devices.found import Sighting
from agent.rules.model import HintSource
from topology.backing import PCI_ADDRESS

if TYPE_CHECKING:
    from agent.kube.podresources import Allocation, Allocations

_CALL_SECONDS = 5.0
# Some plugins count a GPU in shares of its memory, with an id for each.
_MOST_DEVICES = 32
# The kubelet limits the rate of calls, and its socket is dead while it restarts.
_RETRY_PAUSES = (0.5, 4.0)


class PluginDevices:
    """One call answers every pod that was waiting when it began."""

    def __init__(self) -> None:
        self._running: asyncio.Task[Allocations] | None = None
        self._next: asyncio.Task[Allocations] | None = None

    async def of_pod(self, socket_path: str, namespace: str, name: str) -> Mapping[str, list[Sighting]]:
        """Return the pod's devices by container. Raises PodResourcesError once retries are spent."""
        from agent.kube.podresources import PodResourcesError

        for pause in _RETRY_PAUSES:
            try:
                allocations = await self._listing(socket_path)
                break
            except PodResourcesError:
                await asyncio.sleep(pause)
        else:
            allocations = await self._listing(socket_path)
        containers = allocations.get((namespace, name), {})
        return {name: [x for each in given for x in _sightings(each)] for name, given in containers.items()}

    def close(self) -> None:
        for task in filter(None, (self._running, self._next)):
            task.cancel()

    async def _listing(self, socket_path: str) -> "Allocations":
        # A call already under way may have begun before this pod was admitted.
        if self._next is None:
            self._next = asyncio.create_task(self._call(socket_path))
            # Every pod that waited may be gone by the time it fails.
            self._next.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self._next)

    async def _call(self, socket_path: str) -> "Allocations":
        from agent.kube.podresources import list_allocations

        if self._running and not self._running.done():
            await asyncio.wait([self._running])
        self._running, self._next = self._next, None
        return await list_allocations(socket_path, _CALL_SECONDS)


def _sightings(allocation: "Allocation") -> list[Sighting]:
    """Return one for each device, since each counts towards the CPUs that its node gives."""
    ids, nodes = allocation.ids or ("",), allocation.nodes
    paths = (f"podresourceapi:{allocation.resource}",)
    # The kubelet does not say which device is on which node, where it lists several of both.
    places = [[node] for node in nodes] if len(ids) >= len(nodes) > 1 else [list(nodes)]
    return [
        # SR-IOV plugins use PCI addresses as ids, and some give no NUMA node.
        Sighting(
            allocation.resource,
            HintSource.POD_RESOURCES,
            frozenset(filter(PCI_ADDRESS.fullmatch, [id_])),
            frozenset(place),
            paths,
        )
        for id_, place in zip(ids[:_MOST_DEVICES], cycle(places), strict=False)
    ]
