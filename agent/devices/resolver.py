"""Tell where a container's devices are, in time for its creation or else by a later call."""

import asyncio
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from agent.config.model import Devices
from agent.devices.files import files_of
from agent.devices.found import hints_from
from agent.devices.lookups import EVERY_CONTAINER, Lookup, Lookups
from agent.devices.mount_table import MountTable
from agent.devices.query import NO_HINTS, Hints, Query
from agent.rules.model import HintPolicy, HintSource, PodRules
from agent.workload.model import DeviceHint
from topology.machine import Machine

_MOST_MATES = 16
_OF_THE_POD = (HintSource.POD_RESOURCES, HintSource.INTERFACES)


@dataclass(slots=True)
class _Case:
    """What is kept of a container whose hints may yet change."""

    pod_id: str
    name: str
    policy: HintPolicy
    near: tuple[str, ...]
    lookups: list[Lookup]
    pod_rules: PodRules | None
    told: Hints | None = None
    """None while its first answer is awaited."""


class DeviceResolver:
    """Use it on the event loop. `on_late` gets a container's id and all its hints whenever they change."""

    def __init__(
        self, root: Path, machine: Machine, settings: Devices, on_late: Callable[[str, Hints], None]
    ) -> None:
        self._on_late = on_late
        self._lookups = Lookups(root, self._review_pod)
        self._cases: dict[str, _Case] = {}
        self._by_pod: dict[str, dict[str, _Case]] = {}
        self.reconfigure(machine, settings)

    def reconfigure(self, machine: Machine, settings: Devices) -> None:
        """Take a new machine or new settings. Hints that hotplug has changed go to `on_late` soon after."""
        self._machine, self._settings = machine, settings
        self._lookups.configure(machine, settings)
        for pod_id in self._by_pod:
            asyncio.get_running_loop().call_soon(self._review_pod, pod_id)

    async def resolve(self, query: Query, deadline: float = math.inf) -> Hints:
        """Return the hints known within the configured wait, and by `deadline` on the loop's clock.

        With nothing to look up, it never suspends.
        """
        case = self._open(query, None)
        if case is None:
            return NO_HINTS
        await self._wait(case.lookups, deadline)
        return self._first_answer(case)

    async def resolve_all(self, queries: Sequence[Query], deadline: float = math.inf) -> list[Hints]:
        """Resolve a whole node's containers within one wait, and forget all others."""
        pods = {query.pod.id for query in queries}
        self._cases, self._by_pod = {}, {}
        for pod_id in set(self._lookups.pods()) - pods:
            self._lookups.forget_pod(pod_id)
        table = MountTable(self._settings.mount_table)
        cases = [self._open(query, table) for query in queries]
        await self._wait([lookup for case in cases if case for lookup in case.lookups], deadline)
        return [self._first_answer(case) if case else NO_HINTS for case in cases]

    def forget(self, container_id: str) -> None:
        if case := self._cases.pop(container_id, None):
            del self._by_pod[case.pod_id][container_id]

    def forget_pod(self, pod_id: str) -> None:
        self._lookups.forget_pod(pod_id)
        for container_id in self._by_pod.pop(pod_id, ()):
            del self._cases[container_id]

    def close(self) -> None:
        self._cases, self._by_pod = {}, {}
        self._lookups.close()

    def _open(self, query: Query, table: MountTable | None) -> _Case | None:
        self.forget(query.id)
        lookups = self._lookups.of_pod(query.pod, query.policy.sources)
        if self._lookups.traces_files and (files := files_of(query)):
            lookups.insert(0, self._lookups.of_files(query.pod, files, table))
        lookups = [lookup for lookup in lookups if lookup.task or lookup.found or lookup.trouble]
        if not (lookups or query.near or _names_devices(query.pod_rules)):
            return None
        case = _Case(query.pod.id, query.name, query.policy, query.near, lookups, query.pod_rules)
        self._cases[query.id] = self._by_pod.setdefault(query.pod.id, {})[query.id] = case
        return case

    async def _wait(self, lookups: Sequence[Lookup], deadline: float) -> None:
        if running := {lookup.task: lookup.deadline for lookup in lookups if lookup.task}:
            left = min(max(running.values()), deadline) - asyncio.get_running_loop().time()
            if left > 0:
                await asyncio.wait(running, timeout=min(left, self._settings.wait_seconds))

    def _first_answer(self, case: _Case) -> Hints:
        case.told = self._hints(case)
        return case.told

    def _hints(self, case: _Case) -> Hints:
        sightings = [sighting for lookup in case.lookups for sighting in lookup.sightings(case.name)]
        hints = hints_from(self._machine, sightings, case.policy, case.near)
        hints = replace(hints, of_mates=self._of_mates(case))
        if any(lookup.task for lookup in case.lookups):
            # A name that the machine lacks may yet turn out to be one of the pod's own.
            return replace(hints, warnings=())
        # A failed search concerns only a container that asked for hints, or lacks one that it named.
        concerned = case.policy.requested or case.policy.strict or hints.warnings
        troubles = tuple(lookup.trouble for lookup in case.lookups if lookup.trouble and concerned)
        return replace(hints, warnings=hints.warnings + troubles)

    def _of_mates(self, case: _Case) -> dict[str, tuple[DeviceHint, ...]]:
        """The kubelet allocates a whole pod's devices before it creates the first container."""
        if case.pod_rules is None:
            return {}
        allocated = [
            name for lookup in case.lookups for name in lookup.found or () if name != EVERY_CONTAINER
        ]
        found = {}
        for name in [x for x in dict.fromkeys([*allocated, *case.pod_rules.names]) if x != case.name][
            :_MOST_MATES
        ]:
            rules = case.pod_rules.for_container(name)
            sightings = [
                x for lookup in case.lookups for x in lookup.sightings(name) if x.source in _OF_THE_POD
            ]
            if devices := hints_from(
                self._machine, sightings, rules.preferences.hints, rules.near_devices
            ).devices:
                found[name] = devices
        return found

    def _review_pod(self, pod_id: str) -> None:
        for container_id, case in list(self._by_pod.get(pod_id, {}).items()):
            if case.told is not None and (hints := self._hints(case)) != case.told:
                case.told = hints
                self._on_late(container_id, hints)


def _names_devices(rules: PodRules | None) -> bool:
    if rules is None or not rules.names:
        return False
    return any(rules.for_container(name).near_devices for name in rules.names[:_MOST_MATES])
