"""The single-valued annotations: which of them wins for a container, and what they add up to."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from agent.documents.node import DocumentError, Node
from agent.rules import size_limits
from agent.rules.annotation_keys import UNSUPPORTED, AnnotationKey, Form
from agent.rules.model import HintPolicy, HintSource, Preferences
from agent.rules.preference_values import SYNTAXES
from agent.rules.reading import Finding, Reading


class Choice(NamedTuple):
    """What one annotation says to one container, or to the whole pod."""

    key: AnnotationKey
    container: str | None
    value: Any
    finding: Finding | None = None
    """Why it has no value. It still wins over a wider annotation, as it does in nri-plugins."""


def read_choices(key: AnnotationKey, text: str, reading: Reading) -> list[Choice]:
    if key.container:
        reading.mention(key.container, 0)
    if key.name in UNSUPPORTED:
        cause = f"{UNSUPPORTED[key.name]} not supported, so the annotation has no effect"
        return [Choice(key, key.container, None, Finding(reading.annotation, 0, cause, key.container))]
    try:
        nodes = _values_by_container(key, text, reading)
        return [_read_choice(key, container, node, reading) for container, node in nodes.items()]
    except DocumentError as error:
        return [_invalid(key, key.container, error, reading)]


def _values_by_container(key: AnnotationKey, text: str, reading: Reading) -> dict[str | None, Node]:
    is_mapping = SYNTAXES[key.name].is_mapping
    if not is_mapping and not (key.form is Form.PLAIN and any(char in text for char in ":\"'")):
        # In the form prefix/name the value is YAML, where yes and no are booleans too.
        return {key.container: Node(text, 1) if key.form is Form.PLAIN else Node(text, 1, '"')}
    document = reading.document(text)
    entries = document.value
    if key.form is not Form.PLAIN or not isinstance(entries, dict):
        return {key.container: document}
    if is_mapping and not any(isinstance(node.value, dict) for node in entries.values()):
        return {None: document}
    if len(entries) > size_limits.VALUES:
        raise document.error(f"it names {len(entries)} containers; the limit is {size_limits.VALUES}")
    for name, node in entries.items():
        reading.mention(name, node.key_line)
    return {None if name == "*" else name: node for name, node in entries.items()}


def _read_choice(key: AnnotationKey, container: str | None, node: Node, reading: Reading) -> Choice:
    try:
        return Choice(key, container, SYNTAXES[key.name].read(node, reading))
    except DocumentError as error:
        reading.spend(1, size_limits.INVALID_VALUES, "invalid values", error.line)
        return _invalid(key, container, error, reading)


def _invalid(key: AnnotationKey, container: str | None, error: DocumentError, reading: Reading) -> Choice:
    return Choice(key, container, None, Finding(reading.annotation, error.line, error.cause, container))


def winners(choices: Iterable[Choice]) -> dict[str, Choice]:
    """Of the choices that concern one container, return by name the one that holds."""
    ranked = sorted(choices, key=lambda x: (x.key.precedence, x.container is None), reverse=True)
    return {choice.key.name: choice for choice in ranked}


def preferences_of(won: dict[str, Choice]) -> Preferences:
    values = {name: choice.value for name, choice in won.items() if choice.value is not None}
    required = _requirement_wins(won)
    isolated = values.get("require-isolated-cpus" if required else "prefer-isolated-cpus")
    return Preferences(
        shared=values.get("prefer-shared-cpus"),
        isolated=isolated,
        require_isolated=required and bool(isolated),
        reserved=values.get("prefer-reserved-cpus"),
        hide_hyperthreads=values.get("hide-hyperthreads", False),
        preserve_cpus=values.get("cpu.preserve", False),
        preserve_memory=values.get("memory.preserve", False),
        pin_memory=values.get("pin-memory"),
        memory_kinds=values.get("memory-type"),
        cold_start=values.get("cold-start", 0.0),
        cpu_priority=values.get("prefer-cpu-priority"),
        unlimited_burstable=values.get("unlimited-burstable"),
        movable=values.get("movable"),
        priority=values.get("priority"),
        hints=_hint_policy(values),
        exclusive=values.get("exclusive"),
        lend=values.get("lend", False),
        quiet=values.get("quiet"),
        cpu_class=values.get("cpu-class"),
        irq_affinity=values.get("irq-affinity"),
    )


def _requirement_wins(won: dict[str, Choice]) -> bool:
    require, prefer = won.get("require-isolated-cpus"), won.get("prefer-isolated-cpus")
    return require is not None and (prefer is None or require.key.form <= prefer.key.form)


def _hint_policy(values: dict[str, Any]) -> HintPolicy:
    asking = ("topologyhints", "allow.topologyhints", "strict.topologyhints", "pick-resources-by-hints")
    sources = values.get("topologyhints", frozenset(HintSource))
    return HintPolicy(
        # nearDevices is asked for by name, so topologyhints does not switch it off.
        sources=sources | {HintSource.NAMED},
        requested=bool(sources) and any(values.get(name) for name in asking),
        allow=values.get("allow.topologyhints"),
        deny=values.get("deny.topologyhints"),
        strict=values.get("strict.topologyhints", False),
    )
