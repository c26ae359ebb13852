"""Loads the configuration. Every error names the file, the line and the cause."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from agent.config.checks import check
from agent.config.convert import to_settings
from agent.config.model import Settings
from agent.config.overrides import apply_overrides, split_overrides
from agent.config.policies import check_policies, label_values
from agent.config.warnings import config_warnings
from agent.documents.files import parse_file, read_text
from agent.documents.node import DocumentError, Node
from agent.text import closest, printable, quoted


class ConfigError(Exception):
    """The configuration cannot be used."""

    fault: DocumentError | None = None
    """The line and the cause, if it is at one line."""


class Configuration:
    """A file's settings for every node. All its overrides are checked, whichever node reads it."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        with _located(name):
            self._base, self._overrides = split_overrides(_only_document(text))
            documents = [self._base]
            for count, override in enumerate(self._overrides, 1):
                documents.append(apply_overrides(self._base, self._overrides[:count], override.selector))
            self.variants = [self._settings(document) for document in documents]
            """The settings without overrides, and then with each."""
            values = label_values(zone for settings in self.variants for zone in settings.zones)
            found = []
            for document, settings in zip(documents, self.variants, strict=True):
                found += [(document.at(*x.keys).key_line, x.cause) for x in config_warnings(settings)]
                found += check_policies(document, settings, values)
        self.warnings = list(dict.fromkeys(found))
        """Each is a line and a cause."""

    @property
    def has_overrides(self) -> bool:
        return bool(self._overrides)

    def for_node(self, labels: Mapping[str, str]) -> Settings:
        with _located(self.name):
            return self._settings(apply_overrides(self._base, self._overrides, labels))

    def line_of_policy(self, name: str, labels: Mapping[str, str]) -> int:
        """The policy must be one of a node with these labels."""
        policies = apply_overrides(self._base, self._overrides, labels).at("policies")
        return next(each.line for each in policies.items() if each.at("name").text() == name)

    @staticmethod
    def _settings(document: Node) -> Settings:
        settings = to_settings(document)
        check(document, settings)
        return settings


def read_configuration(path: Path) -> Configuration:
    try:
        with path.open("rb") as stream:
            return configuration_from(stream, str(path))
    except OSError as error:
        raise ConfigError(f"{printable(str(path))}: {error.strerror}") from None


def configuration_from(stream: BinaryIO, name: str) -> Configuration:
    with _located(name):
        return Configuration(read_text(stream), name)


def load_settings(path: Path | None, node_labels: Mapping[str, str] = {}) -> Settings:
    """Return the settings of a node with these labels; without a file, the defaults."""
    return Settings() if path is None else read_configuration(path).for_node(node_labels)


def _only_document(text: str) -> Node:
    document, *others = parse_file(text) or [Node("", 1)]
    if isinstance(document.value, dict) and _is_foreign(document):
        raise document.error("this is another program's configuration; `nearfar migrate` translates it")
    if others:
        raise others[0].error("there is a second YAML document; the configuration is one")
    document.key = "the configuration"
    for key, node in document.entries().items():
        if key != "overrides" and closest(key, ["overrides"]):
            raise node.key_error(f'unknown field {quoted(key)}; did you mean "overrides"?')
        if key in ("apiVersion", "kind"):
            raise node.key_error("this is a Kubernetes object, not nearfar's configuration")
    return document


def _is_foreign(document: Node) -> bool:
    """A `policy` that is a list is just a typo for `policies`."""
    kind, keys = document.at("kind").value, document.entries().keys()
    if kind == "ConfigMap":
        return bool(document.at("data").entries().keys() & {"policy", "kubelet"})
    return (
        kind in ("KubeletConfiguration", "TopologyAwarePolicy", "BalloonsPolicy", "TemplatePolicy")
        or "kubeletconfig" in keys
        or (isinstance(policy := document.at("policy").value, dict) and "active" in map(str.lower, policy))
    )


@contextmanager
def _located(name: str) -> Iterator[None]:
    try:
        yield
    except DocumentError as error:
        unusable = ConfigError(printable(f"{name}, {error}"))
        unusable.fault = error
        raise unusable from None
