"""Finds the configurations in a file, in each form in which their programs keep them."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from agent.documents.files import parse_file
from agent.documents.node import DocumentError, Node
from agent.migration.setting import MigrationError, Setting

_RESMGR_MAP = "cri-resmgr-config."


class Program(Enum):
    KUBELET = "KubeletConfiguration"
    TOPOLOGY_AWARE = "TopologyAwarePolicy"
    BALLOONS = "BalloonsPolicy"
    TEMPLATE = "TemplatePolicy"
    RESOURCE_MANAGER = "CRI Resource Manager"


class Source(NamedTuple):
    program: Program | None
    """None for a document of another kind."""
    settings: Setting
    name: str = "default"
    """Or group.NAME, or node.NAME."""


def sources_in(text: str, file: str) -> list[Source]:
    try:
        return [found for node in parse_file(text) if not node.is_null for found in _recognise(node, file)]
    except DocumentError as error:
        raise MigrationError(f"{file}, {error}") from None


def _recognise(node: Node, file: str) -> Iterator[Source]:
    if not isinstance(node.value, dict):
        yield Source(None, Setting(node, file))
        return
    kind, name = node.at("kind").text_or(""), node.at("metadata", "name").text_or("default")
    keys = {key.lower() for key in node.entries()}
    if kind.endswith("List"):
        for item in node.at("items").items():
            yield from _recognise(item, file)
    elif kind == Program.KUBELET.value or "kubeletconfig" in keys:
        settings = Setting(node if kind else node.at("kubeletconfig"), file)
        for key in ("apiVersion", "kind"):
            settings.at(key).take()
        yield Source(Program.KUBELET, settings)
    elif kind in (program.value for program in Program):
        yield Source(Program(kind), Setting(node.at("spec"), file), name)
    elif kind == "ConfigMap":
        yield from _in_config_map(node, name, file)
    elif kind == "Adjustment":
        yield Source(Program.RESOURCE_MANAGER, Setting(Node({"spec": node.at("spec")}, node.line), file), "")
    elif kind:
        yield Source(None, Setting(node, file))
    else:
        yield _without_kind(node, keys, file)


def _in_config_map(node: Node, name: str, file: str) -> Iterator[Source]:
    if name.startswith(_RESMGR_MAP):
        sections = Node({key: _embedded(x) for key, x in node.at("data").entries().items()}, node.line)
        yield Source(Program.RESOURCE_MANAGER, Setting(sections, file), name.removeprefix(_RESMGR_MAP))
    elif not node.at("data", "kubelet").is_null:
        yield from _recognise(_embedded(node.at("data", "kubelet")), file)
    else:
        yield Source(None, Setting(node, file))


def _without_kind(node: Node, keys: set[str], file: str) -> Source:
    """Recognise CRI Resource Manager's own file, or the values of one of nri-plugins' charts."""
    if keys & {"policy", "pools"}:
        return Source(Program.RESOURCE_MANAGER, Setting(node, file))
    config = node.at("config")
    if isinstance(config.value, dict) and "reservedResources" in config.value:
        is_balloons = "balloonTypes" in config.value or "balloons" in node.at("image", "name").text_or("")
        return Source(Program.BALLOONS if is_balloons else Program.TOPOLOGY_AWARE, Setting(config, file))
    return Source(None, Setting(node, file))


def _embedded(text: Node) -> Node:
    """Parse a ConfigMap's value. Under |, its lines keep the numbers that they have in the file."""
    node, *_ = parse_file("\n" * text.line + text.text()) or [Node("", text.line)]
    node.key, node.key_line = text.key, text.key_line
    return node
