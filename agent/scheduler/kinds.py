"""Nodes with the same CPUs and settings are of one kind, and share the work that depends only on those."""

from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

import msgspec

from agent.config.load import ConfigError
from agent.config.model import Settings
from agent.documents.node import DocumentError
from agent.engine.node_copy import NodeCopy
from agent.extensions import load_extensions
from agent.kube.node_placement import Contents, Unreadable
from topology.describe import describe, from_description
from topology.errors import TopologyError
from topology.machine import Machine

_AMPLE_BYTES = 1 << 60

_kinds: WeakValueDictionary[tuple[bytes, bytes], "Kind"] = WeakValueDictionary()


class Kind:
    def __init__(self, machine: Machine, settings: Settings) -> None:
        self.empty = NodeCopy(machine, settings, load_extensions(settings))
        """A node of this kind with no pods, no devices, and all the memory that a pod could want."""

    def new_node_copy(self, machine: Machine) -> NodeCopy:
        return self.empty.twin(replace(self.empty.machine, nodes=machine.nodes, devices=machine.devices))


def empty_node_copy(contents: Contents) -> tuple[Kind, NodeCopy]:
    """Return the node's kind, and a copy of it without pods. Raises Unreadable."""
    try:
        machine = from_description(msgspec.json.decode(contents.machine, type=dict[str, Any]))
        general = _general(machine)
        settings = bytes(contents.settings)
        key = (msgspec.json.encode(describe(general)), settings)
        kind = _kinds.get(key) or _kinds.setdefault(key, Kind(general, _settings(settings)))
    except (TopologyError, msgspec.DecodeError, ValueError, KeyError) as error:
        raise Unreadable(f"is damaged: {error}") from None
    except (ConfigError, DocumentError) as error:
        raise Unreadable(f"has settings that the extender cannot use: {error}") from None
    return kind, kind.new_node_copy(machine)


def _settings(encoded: bytes) -> Settings:
    try:
        settings = msgspec.json.decode(encoded, type=Settings)
    except msgspec.ValidationError as error:
        raise Unreadable(f"has settings of a newer nearfar: {error}") from None
    _ = settings.policy_set  # A fault in a policy shows now, and not in the middle of a trial.
    return settings


def _general(machine: Machine) -> Machine:
    """Leave out what differs between machines of one model: exact memory sizes, and devices."""
    nodes = {
        number: replace(
            node,
            size=0 if node.size == 0 else None,
            hugepages={size: _AMPLE_BYTES for size, pool in node.hugepages.items() if pool},
        )
        for number, node in machine.nodes.items()
    }
    return replace(machine, nodes=nodes, devices=(), offline=())
