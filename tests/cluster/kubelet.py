"""A stand-in kubelet: it runs the pods that are bound to its node, and counts what the runtime refuses."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field

from tests.cluster.api import PATIENCE, path_of, uid_of
from tests.cluster.manifests import MISSING_IMAGE
from tests.support.kubelet import MIB, make_container, make_pod
from tests.support.runtime import CallFailed
from topology.cpuset import members, parse_list

LONGEST_DELAY_SECONDS = 0.3
"""Before a pod starts or ends, so that pods do so in another order than they were bound in."""
RETRY_SECONDS = 1.0
_KUBELETS_CONDITIONS = ("Ready", "ContainersReady")
_REFUSED = "CreateContainerError"


@dataclass
class Refusal:
    pod: str
    reason: str
    is_lasting: bool
    """No pod of the node was ending, so no room was about to appear."""


@dataclass
class _Run:
    pod: dict
    is_ready: bool
    sandbox: object = None
    containers: dict = field(default_factory=dict)
    """Those that run, by name."""
    completed: set = field(default_factory=set)
    """The names of the init containers that have ended."""
    released: asyncio.Event = field(default_factory=asyncio.Event)
    tried: asyncio.Event = field(default_factory=asyncio.Event)
    ending: asyncio.Event = field(default_factory=asyncio.Event)


class Kubelet:
    """It knows no sidecars, and no amounts but whole or milli CPUs and MiB."""

    def __init__(self, name, client, runtime):
        self.name = name
        self.refusals = []
        self._client = client
        self._runtime = runtime
        self._runs = {}
        self._seen = set()
        self._is_paused = False
        client.pods.listeners.append(self._pod_changed)

    def pods(self):
        """Those that are bound here and have not ended."""
        return [x.pod for x in self._runs.values()]

    def has_started(self, pod):
        return bool(self._runs[uid_of(pod)].containers)

    def cpus(self, pod):
        """What the runtime has given each container of the pod that runs."""
        run = self._runs.get(uid_of(pod))
        containers = run.containers.values() if run else ()
        return [set(members(parse_list(self._runtime.cpuset(x)[0]))) for x in containers]

    def pause(self):
        """Pods that are bound from now on wait for `start` or `resume`. The agent's own does not."""
        self._is_paused = True

    def resume(self):
        self._is_paused = False
        for run in self._runs.values():
            run.released.set()

    async def start(self, pod):
        """Start one pod of a paused kubelet, and wait until it runs or was refused."""
        run = self._runs[uid_of(pod)]
        run.released.set()
        await asyncio.wait_for(run.tried.wait(), PATIENCE)

    async def set_ready(self, pod, is_ready):
        """A pod with a readiness probe is not ready before this."""
        run = self._runs[uid_of(pod)]
        await run.tried.wait()
        run.is_ready = is_ready
        await self._report(run)

    def _pod_changed(self, pod):
        if pod["spec"].get("nodeName") != self.name:
            return
        uid = uid_of(pod)
        if uid not in self._seen:
            self._seen.add(uid)
            self._runs[uid] = _Run(pod, not any("readinessProbe" in x for x in pod["spec"]["containers"]))
            self._client.in_background(self._attend(self._runs[uid]))
        if run := self._runs.get(uid):
            run.pod = pod
            if "deletionTimestamp" in pod["metadata"] or uid not in self._client.pods.items:
                run.ending.set()
                run.released.set()

    async def _attend(self, run):
        metadata = run.pod["metadata"]
        chance = random.Random(metadata["name"])
        if self._is_paused and metadata["namespace"] != "kube-system":
            await run.released.wait()
        else:
            await _delay(chance)
        run.sandbox = _sandbox(run.pod)
        await self._runtime.run_pod(run.sandbox)
        while not run.ending.is_set():
            waiting = await self._initialize(run, chance) or await self._start_containers(run)
            await self._report(run, waiting)
            run.tried.set()
            is_refused = any(x["reason"] == _REFUSED for x in waiting.values())
            with suppress(TimeoutError):
                await asyncio.wait_for(run.ending.wait(), RETRY_SECONDS if is_refused else None)
        await _delay(chance)
        run.containers = {}
        await self._runtime.remove_pod(run.sandbox)
        del self._runs[metadata["uid"]]
        if metadata["uid"] in self._client.pods.items:
            await self._client.delete(run.pod, gracePeriodSeconds=0)

    async def _initialize(self, run, chance):
        """Run the init containers in turn. Return the one that cannot start, as `_launch` does."""
        for spec in run.pod["spec"].get("initContainers", ()):
            if (name := spec["name"]) not in run.completed:
                if waiting := await self._launch(run, spec):
                    return waiting
                await self._report(run)
                await _delay(chance)
                await self._runtime.stop(run.containers.pop(name))
                run.completed.add(name)
                # Other pods start in this gap, and could take the CPUs.
                await _delay(chance)
        return {}

    async def _start_containers(self, run):
        waiting = {}
        for spec in run.pod["spec"]["containers"]:
            if spec["name"] not in run.containers:
                waiting |= await self._launch(run, spec)
        return waiting

    async def _launch(self, run, spec):
        """If the container cannot start, return why, under its name."""
        name = spec["name"]
        if spec["image"] == MISSING_IMAGE:
            return {name: {"reason": "ImagePullBackOff"}}
        container = make_container(run.sandbox, name, **_amounts(spec))
        expects_room = any(x.ending.is_set() for x in self._runs.values() if x is not run)
        try:
            run.containers[name] = await self._runtime.launch(run.sandbox, container)
        except CallFailed as refusal:
            self.refusals.append(Refusal(run.pod["metadata"]["name"], str(refusal), not expects_room))
            return {name: {"reason": _REFUSED, "message": str(refusal)}}
        return {}

    async def _report(self, run, waiting=None):
        await self._client.insist(
            "PATCH", f"{path_of(run.pod)}/status", {"status": _status(run, waiting or {})}
        )


async def _delay(chance):
    await asyncio.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))


def _status(run, waiting):
    def status_of(spec):
        name = spec["name"]
        if name in run.completed:
            state = {"terminated": {"exitCode": 0}}
        elif name in run.containers:
            state = {"running": {}}
        else:
            state = {"waiting": waiting.get(name, {"reason": "PodInitializing"})}
        return {
            "name": name,
            "image": spec["image"],
            "state": state,
            "ready": "running" in state and run.is_ready,
        }

    statuses = [status_of(spec) for spec in run.pod["spec"]["containers"]]
    ready = str(all(x["ready"] for x in statuses))
    others = [x for x in run.pod["status"].get("conditions", ()) if x["type"] not in _KUBELETS_CONDITIONS]
    return {
        "phase": "Running" if all("running" in x["state"] for x in statuses) else "Pending",
        "startTime": run.pod["metadata"]["creationTimestamp"],
        "conditions": others + [{"type": x, "status": ready} for x in _KUBELETS_CONDITIONS],
        "initContainerStatuses": [status_of(spec) for spec in run.pod["spec"].get("initContainers", ())],
        "containerStatuses": statuses,
    }


def _sandbox(pod):
    def total(amount):
        inits = [_amounts(x)[amount] for x in pod["spec"].get("initContainers", ())]
        return max([sum(_amounts(x)[amount] for x in pod["spec"]["containers"]), *inits])

    metadata = pod["metadata"]
    return make_pod(
        metadata["name"],
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        labels=metadata.get("labels"),
        annotations=metadata.get("annotations"),
        qos=pod["status"]["qosClass"],
        cpu=total("cpu"),
        memory_limit=total("memory_limit"),
    )


def _amounts(container):
    requests, limits = (container["resources"].get(x, {}) for x in ("requests", "limits"))
    return {
        "cpu": _millis(requests.get("cpu", "0")),
        "cpu_limit": _millis(limits.get("cpu", "0")),
        "memory_request": int(requests.get("memory", "0").removesuffix("Mi")) * MIB,
        "memory_limit": int(limits.get("memory", "0").removesuffix("Mi")) * MIB,
    }


def _millis(text):
    return int(text[:-1]) if text.endswith("m") else int(text) * 1000
