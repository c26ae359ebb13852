"""Slow searches for a pod's devices. Each runs once, in the background, and never raises."""

import asyncio
import importlib
import os
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import structlog

from agent.config.model import Devices
from agent.devices.files import Files, trace_files
from agent.devices.found import Sighting
from agent.devices.interfaces import trace_namespace
from agent.devices.mount_table import MountTable
from agent.devices.plugins import PluginDevices
from agent.devices.query import PodQuery
from agent.rules.model import HintSource
from topology.machine import Level, Machine
from topology.pci import has_local_nic, local_devices

log = structlog.get_logger()

EVERY_CONTAINER = ""
Found = Mapping[str, list[Sighting]]
"""By container name, or under EVERY_CONTAINER."""


@dataclass(slots=True)
class Lookup:
    deadline: float
    """Counted from the search's start, so a stalled search delays a pod once, not once a container."""
    task: "asyncio.Task[None] | None" = None
    """None once it has ended."""
    found: Found | None = None
    trouble: str | None = None

    def sightings(self, container: str) -> list[Sighting]:
        found = self.found or {}
        return found.get(container) or found.get(EVERY_CONTAINER, [])


class Lookups:
    """Starts searches, keeps their results for as long as the pod lives, and calls `ended` with its id."""

    def __init__(self, root: Path, ended: Callable[[str], None]) -> None:
        self._root = os.path.realpath(root)
        self._ended = ended
        self._pods: dict[str, dict[HintSource | Files, Lookup]] = {}
        self._threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="devices")
        self._plugins = PluginDevices()
        self._logged: dict[str, str] = {}

    def configure(self, machine: Machine, settings: Devices) -> None:
        self._settings = settings
        # If every device is equally near to all CPUs, no search is needed, nor its imports.
        self.traces_files = bool(local_devices(machine))
        self._traces_interfaces = has_local_nic(machine)
        self._asks_kubelet = len(machine.zones[Level.NUMA]) > 1
        # Importing takes longer than a container may wait.
        if self._traces_interfaces:
            self._threads.submit(importlib.import_module, "topology.netlink")
        if self._asks_kubelet and os.path.isdir(os.path.dirname(settings.pod_resources_socket)):
            importlib.import_module("agent.kube.podresources")

    def of_pod(self, pod: PodQuery, sources: frozenset[HintSource]) -> list[Lookup]:
        """Return the searches that all the pod's containers share, starting any that is due."""
        started = self._pods.get(pod.id, {})
        lookups = []
        if self._traces_interfaces and pod.netns and HintSource.INTERFACES in sources:
            search = partial(self._in_thread, trace_namespace, self._root, pod.netns)
            lookups.append(self._once(pod, HintSource.INTERFACES, "the pod's network interfaces", search))
        if self._asks_kubelet and HintSource.POD_RESOURCES in sources:
            socket_path = self._settings.pod_resources_socket
            if HintSource.POD_RESOURCES in started or os.access(socket_path, os.F_OK):
                ask = partial(self._plugins.of_pod, socket_path, pod.namespace, pod.name)
                lookups.append(
                    self._once(pod, HintSource.POD_RESOURCES, "the devices of device plugins", ask)
                )
        return lookups

    def of_files(self, pod: PodQuery, files: Files, table: MountTable | None = None) -> Lookup:
        table = table or MountTable(self._settings.mount_table)
        search = partial(self._in_thread, trace_files, self._root, table, files)
        return self._once(pod, files, "the container's device files and mounts", search)

    def pods(self) -> list[str]:
        return list(self._pods)

    def forget_pod(self, pod_id: str) -> None:
        for lookup in self._pods.pop(pod_id, {}).values():
            if lookup.task:
                lookup.task.cancel()

    def close(self) -> None:
        for pod_id in self.pods():
            self.forget_pod(pod_id)
        self._plugins.close()
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _once(
        self, pod: PodQuery, key: HintSource | Files, what: str, search: Callable[[], Awaitable[Found]]
    ) -> Lookup:
        started = self._pods.setdefault(pod.id, {})
        if key not in started:
            started[key] = lookup = Lookup(asyncio.get_running_loop().time() + self._settings.wait_seconds)
            lookup.task = asyncio.create_task(self._run(pod.id, lookup, what, search))
        return started[key]

    async def _run(
        self, pod_id: str, lookup: Lookup, what: str, search: Callable[[], Awaitable[Found]]
    ) -> None:
        try:
            lookup.found = await search() or None
        except Exception as error:
            cause = _cause(error)
            lookup.trouble = f"could not look up {what}: {cause}"
            # One cause, such as a missing capability, would otherwise be logged for every pod.
            if self._logged.get(what) != cause:
                log.warning(f"could not look up {what}", error=cause)
            self._logged[what] = cause
        lookup.task = None
        self._ended(pod_id)

    async def _in_thread(self, trace: Callable[..., list[Sighting]], *arguments: object) -> Found:
        sightings = await asyncio.get_running_loop().run_in_executor(self._threads, trace, *arguments)
        return {EVERY_CONTAINER: sightings} if sightings else {}


def _cause(error: Exception) -> str:
    if isinstance(error, PermissionError):
        return "permission denied; the agent needs CAP_NET_ADMIN"
    if isinstance(error, FileNotFoundError) and error.filename:
        return f"it is not in {os.path.dirname(error.filename)}, which the agent needs mounted from the host"
    return str(error) or repr(error)
