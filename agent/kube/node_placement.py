"""The NodePlacement object: what the scheduler extender needs to decide as one node would."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct, structs

from agent.config.model import Settings
from agent.engine.forecast.snapshot import PodSnapshot, Problem
from agent.engine.report import Report
from agent.kube.objects import Name
from agent.kube.publisher import Kind
from agent.text import shortened
from topology.cpuset import parse_list
from topology.describe import describe
from topology.machine import Level, Machine

KIND = Kind("nearfar.internal/v1alpha1", "NodePlacement", "nodeplacements", "nodePlacement", wait_scale=0.2)
"""Writes wait less than usual: the extender holds pods back until it knows which CPUs the last one took."""
FORMAT = 1
"""It rises only when a reader of the one before would decide wrongly. New fields do not change it."""

PLACING, DISCONNECTED, STOPPED = "placing", "disconnected", "stopped"

_MOST_PROBLEMS = 256
_MOST_WARNINGS = 4
_LONGEST_SENTENCE = 500
# Tenants write labels and annotations, and etcd refuses an object above 1.5 MiB.
_USUAL_CHARACTERS = 1500
_MOST_UNUSUAL_CHARACTERS = 384 << 10
_MOST_UNPACKED_BYTES = 32 << 20


class Unreadable(Exception):
    """Completes "its NodePlacement ..."."""


class Agent(Struct, frozen=True):
    version: str = ""
    pod: str = ""
    """The uid of its own pod, if it runs in one."""
    state: str = PLACING
    """Or disconnected (from the runtime), or stopped."""


class Summary(Struct, frozen=True, rename="camel"):
    """For people. A core, cache or NUMA node is free if none of its CPUs is held or reserved."""

    containers: int = 0
    free_cpus: int = 0
    """What neither exclusive nor shared containers request."""
    most_in_one_node: int = 0
    """The same, in the NUMA node that has the most."""
    free_cores: int = 0
    free_caches: int = 0
    free_nodes: int = 0
    unmet_rules: int = 0
    refusals: int = 0


class Contents(Struct, frozen=True, rename="camel"):
    """The object's `state`, unpacked."""

    machine: msgspec.Raw
    """As `nearfar topology --json` prints it."""
    settings: msgspec.Raw
    pods: list[msgspec.Raw]
    """A PodSnapshot for each uid in the object's `pods`, in that order."""
    budgets: dict[str, int] = {}
    warnings: tuple[str, ...] = ()
    container_warnings: dict[str, tuple[str, ...]] = {}
    """By namespace/pod/container."""


class NodePlacement(Struct, frozen=True):
    metadata: Name
    format: int = 0
    agent: Agent = Agent()
    summary: Summary = Summary()
    pods: tuple[str, ...] = ()
    """The uids of the pods that have a container in `state`."""
    problems: tuple[Problem, ...] = ()
    state: str = ""
    """Compressed, since the API server spends time on each JSON value of each write."""

    def contents(self) -> Contents:
        if self.format != FORMAT:
            raise Unreadable(f"has the format {self.format}, and this version of nearfar reads {FORMAT}")
        try:
            packed = base64.b64decode(self.state)
            contents = _CONTENTS.decode(zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES))
        except (ValueError, zlib.error, msgspec.DecodeError) as error:
            raise Unreadable(f"is damaged: {error}") from None
        if len(contents.pods) != len(self.pods):
            raise Unreadable("is damaged: its state is of other pods than it lists")
        return contents


class Undecodable(NodePlacement, frozen=True, kw_only=True):
    """It stands for an object that does not have this shape."""

    cause: str

    def contents(self) -> Contents:
        raise Unreadable(f"is damaged, or from a newer nearfar: {self.cause}")


_CONTENTS = msgspec.json.Decoder(Contents)
_encode = msgspec.json.Encoder(order="deterministic").encode


def placement_body(
    agent: Agent,
    machine: Machine,
    settings: Settings,
    report: Report,
    *,
    pods: Mapping[str, PodSnapshot],
    problems: Sequence[Problem],
    budgets: Mapping[str, int],
) -> dict[str, Any]:
    """Return the object without its metadata. Equal nodes give equal objects, so no write is needless."""
    pods, stripped = within_size(pods)
    note = [f"the labels and annotations of {stripped} pods are too large to publish"] if stripped else []
    contents = Contents(
        machine=msgspec.Raw(_encode(describe(machine))),
        settings=msgspec.Raw(_encode(_changed(msgspec.to_builtins(settings), _DEFAULTS))),
        pods=[msgspec.Raw(_encode(pod)) for pod in pods.values()],
        budgets=dict(budgets),
        warnings=(*report.warnings, *note),
        container_warnings={
            f"{x.namespace}/{x.pod}/{x.name}": tuple(map(_sentence, x.warnings[:_MOST_WARNINGS]))
            for x in report.containers
            if x.warnings
        },
    )
    shown = [structs.replace(x, reason=_sentence(x.reason)) for x in problems[:_MOST_PROBLEMS]]
    return {
        "format": FORMAT,
        "agent": msgspec.to_builtins(agent),
        "summary": msgspec.to_builtins(summary_of(machine, report)),
        "pods": list(pods),
        "problems": msgspec.to_builtins(shown),
        "state": base64.b64encode(zlib.compress(_encode(contents))).decode(),
    }


def summary_of(machine: Machine, report: Report) -> Summary:
    whole, *zones = report.zones
    free = parse_list(whole.free)

    def count_free(level: Level) -> int:
        return sum(not zone.cpus & ~free for zone in machine.zones[level])

    in_nodes = [x.cpu.available for x in zones if x.name.startswith(Level.NUMA)]
    return Summary(
        containers=len(report.containers),
        free_cpus=whole.cpu.available // 1000,
        most_in_one_node=min(max(in_nodes, default=whole.cpu.available), whole.cpu.available) // 1000,
        free_cores=count_free(Level.CORE),
        free_caches=count_free(Level.L3),
        free_nodes=count_free(Level.NUMA),
        unmet_rules=sum(not rule.met for container in report.containers for rule in container.rules),
        refusals=len(report.refused),
    )


def _sentence(text: str) -> str:
    return shortened(text, _LONGEST_SENTENCE)


_DEFAULTS = msgspec.to_builtins(Settings())


def _changed(given: dict[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """An older extender can then read a newer agent's settings, as long as no new key is in use."""
    return {
        key: _changed(value, usual) if isinstance(usual := defaults.get(key), dict) else value
        for key, value in given.items()
        if key not in defaults or value != defaults[key]
    }


def within_size(pods: Mapping[str, PodSnapshot]) -> tuple[Mapping[str, PodSnapshot], int]:
    """Leave out the largest labels and annotations, and count the pods that lose theirs."""
    sizes = {
        uid: sum(len(key) + len(value) for key, value in (*pod.labels.items(), *pod.annotations.items()))
        for uid, pod in pods.items()
    }
    unusual = sorted((uid for uid in pods if sizes[uid] > _USUAL_CHARACTERS), key=sizes.__getitem__)
    total, stripped = sum(sizes[uid] for uid in unusual), {}
    while total > _MOST_UNUSUAL_CHARACTERS:
        uid = unusual.pop()
        total -= sizes[uid]
        stripped[uid] = structs.replace(pods[uid], labels={}, annotations={})
    return {**pods, **stripped}, len(stripped)
