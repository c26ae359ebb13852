"""A stand-in kubelet: it runs the pods that are bound to its node, and counts what the runtime refuses."""

import asyncio
import random
from contextlib import suppress
from dataclasses import dataclass, field

from agent.kube.api import ApiError
from tests.cluster.api import path_of, uid_of
from tests.support.kubelet import MIB, make_container, make_pod
from tests.support.runtime import CallFailed
from topology.cpuset import members, parse_list

LONGEST_DELAY_SECONDS = 0.3
"""Before a pod starts or ends, so that pods do so in another order than they were bound in."""
RETRY_SECONDS = 1.0
_KUBELETS_CONDITIONS = ("Ready", "ContainersReady")


@dataclass
class Refusal:
    pod: str
    reason: str
    is_lasting: bool
    """No pod of the node was ending, so no room was about to appear."""


@dataclass
class _Run:
    pod: dict
    sandbox: object = None
    containers: dict = field(default_factory=dict)
    """Those that run, by name."""
    is_ready: bool = True
    ending: asyncio.Event = field(default_factory=asyncio.Event)


class Kubelet:
    """It knows no init containers, and no amounts but whole or milli CPUs and MiB."""

    def __init__(self, name, client, runtime):
        self.name = name
        self.refusals = []
        self._client = client
        self._runtime = runtime
        self._runs = {}
        self._seen = set()
        client.pods.listeners.append(self._pod_changed)

    def cpus(self, pod):
        """What the runtime has given each container of the pod that runs."""
        run = self._runs.get(uid_of(pod))
        containers = run.containers.values() if run else ()
        return [set(members(parse_list(self._runtime.cpuset(x)[0]))) for x in containers]

    async def set_ready(self, pod, is_ready):
        run = self._runs[uid_of(pod)]
        run.is_ready = is_ready
        await self._report(run)

    def _pod_changed(self, pod):
        uid = uid_of(pod)
        if pod["spec"].get("nodeName") != self.name:
            return
        if uid not in self._seen:
            self._seen.add(uid)
            self._runs[uid] = _Run(pod)
            self._client.in_background(self._attend(self._runs[uid]))
        if run := self._runs.get(uid):
            run.pod = pod
            if "deletionTimestamp" in pod["metadata"] or uid not in self._client.pods.items:
                run.ending.set()

    async def _attend(self, run):
        metadata = run.pod["metadata"]
        chance = random.Random(metadata["name"])
        await asyncio.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        run.sandbox = _sandbox(run.pod)
        await self._runtime.run_pod(run.sandbox)
        while not run.ending.is_set() and not await self._start_containers(run):
            with suppress(TimeoutError):
                await asyncio.wait_for(run.ending.wait(), RETRY_SECONDS)
        await run.ending.wait()
        await asyncio.sleep(chance.uniform(0, LONGEST_DELAY_SECONDS))
        run.containers = {}
        await self._runtime.remove_pod(run.sandbox)
        del self._runs[metadata["uid"]]
        await self._client.delete(run.pod, gracePeriodSeconds=0)

    async def _start_containers(self, run):
        reasons = {}
        for spec in run.pod["spec"]["containers"]:
            if spec["name"] in run.containers:
                continue
            container = make_container(run.sandbox, spec["name"], **_amounts(spec))
            expects_room = any(x.ending.is_set() for x in self._runs.values() if x is not run)
            try:
                run.containers[spec["name"]] = await self._runtime.launch(run.sandbox, container)
            except CallFailed as refusal:
                reasons[spec["name"]] = str(refusal)
                self.refusals.append(Refusal(run.pod["metadata"]["name"], str(refusal), not expects_room))
        await self._report(run, reasons)
        return not reasons

    async def _report(self, run, reasons=None):
        def status_of(spec):
            waiting = {"reason": "CreateContainerError", "message": (reasons or {}).get(spec["name"], "")}
            runs = spec["name"] in run.containers
            state = {"running": {}} if runs else {"waiting": waiting}
            return {
                "name": spec["name"],
                "image": spec["image"],
                "state": state,
                "ready": runs and run.is_ready,
            }

        statuses = [status_of(spec) for spec in run.pod["spec"]["containers"]]
        ready = str(all(x["ready"] for x in statuses))
        others = [x for x in run.pod["status"].get("conditions", ()) if x["type"] not in _KUBELETS_CONDITIONS]
        status = {
            "phase": "Running" if len(run.containers) == len(statuses) else "Pending",
            "startTime": run.pod["metadata"]["creationTimestamp"],
            "conditions": others + [{"type": x, "status": ready} for x in _KUBELETS_CONDITIONS],
            "containerStatuses": statuses,
        }
        try:
            await self._client.request("PATCH", f"{path_of(run.pod)}/status", {"status": status})
        except ApiError as error:
            if error.status != 404:
                raise


def _sandbox(pod):
    metadata, amounts = pod["metadata"], [_amounts(x) for x in pod["spec"]["containers"]]
    return make_pod(
        metadata["name"],
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        labels=metadata.get("labels"),
        annotations=metadata.get("annotations"),
        qos=pod["status"]["qosClass"],
        cpu=sum(x["cpu"] for x in amounts),
        memory_limit=sum(x["memory_limit"] for x in amounts),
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
