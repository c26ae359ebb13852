"""Describe what users may write: commands, environment variables, configuration keys and annotations."""

import json
import re

import click
import msgspec
from msgspec import inspect

from agent.cli.main import nearfar
from agent.config.model import Settings
from agent.config.warnings import ALWAYS_ON
from agent.engine import profiles
from agent.rules.compile import compile_pod
from agent.workload.from_nri import read_pod
from agent.workload.model import PodInfo
from tests.support.kubelet import make_pod
from tests.unit.compatibility.node import CHECKOUT

_PREFIXES = ("nearfar", "resource-policy.nri.io", "cri-resource-manager.intel.com")
_FORMS = ("{prefix}/NAME", "NAME.{prefix}", "NAME.{prefix}/pod", "NAME.{prefix}/container.app")
# For each annotation, a value that differs from the default.
_ANNOTATIONS = {
    "placement": "app: {within: numa}",
    "affinity": "app: [other]",
    "anti-affinity": "app: [other]",
    "movable": "true",
    "priority": "7",
    "tags": "tier: batch",
    "pin-memory": "true",
    "prefer-shared-cpus": "true",
    "prefer-isolated-cpus": "false",
    "require-isolated-cpus": "true",
    "prefer-reserved-cpus": "true",
    "hide-hyperthreads": "true",
    "prefer-cpu-priority": "high",
    "unlimited-burstable": "numa",
    "cpu.preserve": "true",
    "memory.preserve": "true",
    "memory-type": "pmem",
    "cold-start": "duration: 60s",
    "topologyhints": "false",
    "allow.topologyhints": "{type: prefix, paths: [/dev/dri]}",
    "deny.topologyhints": "{type: prefix, paths: [/dev/dri]}",
    "strict.topologyhints": "true",
    "pick-resources-by-hints": "true",
    "exclusive": "true",
    "quiet": "full",
    "cpu-class": "fast",
}
_RESOURCE_KEYS = ("noderesource.dev/resources", "intel.com/resources")
_VARIABLE = re.compile(r'"((?:NEARFAR|NRI|KUBERNETES|NODE|POD|NO)_[A-Z_]+)"')


def describe_inputs():
    context = click.Context(nearfar)
    commands = {name: nearfar.get_command(context, name) for name in nearfar.list_commands(context)}
    keys = [form.format(prefix=prefix) for prefix in _PREFIXES for form in _FORMS]
    return {
        "commands": {name: describe_command(each) for name, each in {"nearfar": nearfar, **commands}.items()},
        "variables named in the source": _words(
            name
            for package in ("agent", "nri_proto")
            for path in (CHECKOUT / package).rglob("*.py")
            for name in _VARIABLE.findall(path.read_text(encoding="utf-8"))
        ),
        "configuration": describe_section(inspect.type_info(Settings), msgspec.to_builtins(Settings())),
        "filters": _words([*ALWAYS_ON, *profiles.FILTERS]),
        "scorers": _words([*profiles.RULE_SCORERS, *profiles.SCORERS]),
        "profiles": _words(profiles.SHIPPED),
        "annotations": {key: _effective_names(key) for key in keys},
        "annotations with exact resources": _words(filter(_gives_resources, _RESOURCE_KEYS)),
        "fields and values in the schemas": {
            path.name: _words(_schema_words(json.loads(path.read_bytes())))
            for path in sorted(CHECKOUT.glob("schemas/*.json"))
        },
    }


def _words(words):
    return " ".join(sorted(set(words)))


def describe_command(command):
    arguments, options, traits = [], [], {}
    # A command keeps the help option of its first use, and other tests call it outside the group.
    fresh = click.Command(command.name, params=command.params, add_help_option=command.add_help_option)
    for each in fresh.get_params(
        click.Context(command, parent=click.Context(nearfar, **nearfar.context_settings))
    ):
        info = each.to_info_dict()
        default = "" if each.required else f"={info['default']}"
        is_option = isinstance(each, click.Option)
        # Users never see an argument's name, only its position.
        names = [*each.opts, *each.secondary_opts] if is_option else [f"argument{len(arguments) + 1}"]
        (options if is_option else arguments).extend(f"{name}{default}" for name in names)
        traits[names[0]] = _words(
            [
                "switch" if info.get("is_flag") else "value",
                *(["repeats"] if each.multiple or each.nargs < 0 else []),
                *(
                    f"${name}"
                    for name in ([each.envvar] if isinstance(each.envvar, str) else each.envvar or ())
                ),
                *(f"={choice}" for choice in info["type"].get("choices", ())),
            ]
        )
    return {"()": [*arguments, "*", *options], **traits}


def describe_section(section, defaults):
    """A section is like a call: it takes its keys by name, and some may be required."""
    keys, inner = ["*"], {}
    for field in section.fields:
        key = field.encode_name
        default = defaults.get(key, field.default)
        shown = (
            "{}" if isinstance(default, dict | msgspec.Struct) else json.dumps(default, default=lambda _: {})
        )
        keys.append(key if field.required else f"{key}={shown}")
        kinds = list(_kinds(field.type))
        if sections := [kind for kind in kinds if isinstance(kind, inspect.StructType)]:
            inner[key] = describe_section(sections[0], default if isinstance(default, dict) else {})
        elif choices := [value for kind in kinds for value in _choices(kind)]:
            inner[key] = _words(choices)
    return {"()": keys, **inner}


def _kinds(kind):
    yield kind
    inner = [getattr(kind, name, None) for name in ("type", "item_type", "value_type")]
    for each in filter(None, [*inner, *getattr(kind, "types", ())]):
        yield from _kinds(each)


def _choices(kind):
    if isinstance(kind, inspect.EnumType):
        return [each.value for each in kind.cls]
    return kind.values if isinstance(kind, inspect.LiteralType) else ()


def _effective_names(key):
    """Return the annotations that change a container's rules when their key has this form."""
    plain = compile_pod({}, {}).for_container("app")
    effective = []
    for name, value in _ANNOTATIONS.items():
        rules = compile_pod({key.replace("NAME", name): value}, {}).for_container("app")
        if rules != plain and not (rules.warnings or rules.refusal):
            effective.append(name)
    return _words(effective)


def _gives_resources(key):
    value = json.dumps({"containers": {"app": {"requests": {"cpu": "1"}}}})
    return "app" in read_pod(make_pod("db", annotations={key: value}), PodInfo()).declared


def _schema_words(schema):
    if isinstance(schema, dict):
        yield from schema.get("properties", ())
        yield from (f"={value}" for value in schema.get("enum", ()) if isinstance(value, str))
        # What a schema forbids is no promise.
        schema = [value for key, value in schema.items() if key != "not"]
    if isinstance(schema, list):
        for each in schema:
            yield from _schema_words(each)
