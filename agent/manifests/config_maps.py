"""nearfar's own ConfigMap among manifests, checked as the agent would check it."""

from collections.abc import Callable
from typing import NamedTuple

from agent.config.load import ConfigError, Configuration
from agent.config.model import Settings
from agent.documents.node import Node
from agent.extensions import load_extensions
from agent.manifests.objects import KubeObject
from agent.manifests.shapes import peek

KEY = "config.yaml"
FurtherCheck = Callable[[Configuration], list[tuple[int, str]]]
"""It returns the line and the cause of each error."""


class ConfigFinding(NamedTuple):
    line: int
    """In the manifest's file."""
    cause: str
    rejects: bool


class CheckedConfigMap(NamedTuple):
    source: KubeObject
    variants: list[Settings]
    """Empty if the agent would reject it."""
    findings: list[ConfigFinding]


def is_our_config_map(source: KubeObject) -> bool:
    """The chart's ConfigMap is known by its label. Any other is known by its name."""
    if source.kind != "ConfigMap" or source.group:
        return False
    label = peek(source.node, "metadata", "labels", "app.kubernetes.io/name").value
    data = peek(source.node, "data").value
    return "nearfar" in (label, source.name) and isinstance(data, dict) and KEY in data


def check_config_map(source: KubeObject, further: FurtherCheck | None) -> CheckedConfigMap:
    node = source.node.at("data", KEY)
    if not isinstance(node.value, str):
        cause = f'it must be text: write "{KEY}: |" and indent it below'
        return CheckedConfigMap(source, [], [_finding(node, 0, cause, rejects=True)])
    try:
        configuration = Configuration(node.text_or(""), KEY)
        for settings in configuration.variants:
            load_extensions(settings)
        errors = further(configuration) if further else []
    except ConfigError as error:
        line, cause = (error.fault.line, error.fault.cause) if error.fault else (0, str(error))
        return CheckedConfigMap(source, [], [_finding(node, line, cause, rejects=True)])
    findings = [_finding(node, line, cause, rejects=True) for line, cause in errors]
    findings += [_finding(node, line, cause, rejects=False) for line, cause in configuration.warnings]
    return CheckedConfigMap(source, configuration.variants, findings)


def _finding(node: Node, line: int, cause: str, *, rejects: bool) -> ConfigFinding:
    """Only a block under | keeps its lines as they are."""
    if not line:
        return ConfigFinding(node.key_line, f"{KEY}: {cause}", rejects)
    return ConfigFinding(node.line + line * (node.style == "|"), f"{KEY}, line {line}: {cause}", rejects)
