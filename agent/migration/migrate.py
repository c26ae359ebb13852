"""Turns the configurations of other programs into one of ours."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import yaml

from agent.config.load import ConfigError, Configuration
from agent.migration.balloons import translate_balloons
from agent.migration.kubelet import KubeletTranslator
from agent.migration.resource_policy import translate_resources, translate_topology_aware
from agent.migration.setting import MigrationError, Setting
from agent.migration.sources import Program, Source
from agent.migration.translation import Translation
from agent.text import quoted

_SCOPES = ("default", "group", "node")
"""A later one replaces an earlier one."""
_FIRST_STEP = "Run `nearfar lint` on your manifests, and `nearfar plan` with this configuration."
_LAST_STEP = "Let nearfar act on the node, check it with `nearfar doctor`, and uncordon it."
_PLUGIN_STEPS = (
    "Drain the node.",
    "Remove the nri-plugins policy from the node, and delete the node's NodeResourceTopology object.",
)
_RESOURCE_MANAGER_STEPS = (
    "Drain the node.",
    "Point the kubelet's runtime endpoint back at the runtime, stop cri-resmgr, and enable NRI.",
)


class Migration(NamedTuple):
    text: str
    """Our configuration, as YAML."""
    dropped: list[str]
    differences: list[str]
    steps: list[str]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def migrate(sources: Sequence[Source]) -> Migration:
    plugins = [x for x in sources if x.program not in (None, Program.KUBELET)]
    base, scoped = Translation(), dict[tuple[str, str], dict[str, Any]]()
    if kubelets := [x.settings for x in sources if x.program is Program.KUBELET]:
        KubeletTranslator(kubelets, base).translate(beside_a_plugin=bool(plugins))
    if plugins and base.steps:
        raise MigrationError(
            f"{kubelets[-1].file}: its managers and {plugins[0].settings.file} cannot both be in use"
        )
    common, seen = base.config, dict[str, Source]()
    for source in sorted(plugins, key=_rank):
        if not source.name:
            continue
        if (earlier := seen.setdefault(source.name, source)) is not source:
            cause = f"{earlier.settings.place} is for the same nodes; migrate one at a time"
            raise MigrationError(f"{source.settings.place}: {cause}")
        result = Translation({}, base.dropped, base.differences, base.steps)
        _translate(source, result)
        for key in sorted(common.keys() & result.config.keys()):
            result.differs(source.settings, f"its {key} replaces the kubelet's")
        if selector := _node_selector(source):
            scoped[selector] = common | result.config
        else:
            base.config = common | result.config
    for source in sources:
        if source.program is None:
            base.drop(source.settings, "this document is no configuration that can be migrated")
        for setting in list(source.settings.left_over()):
            base.drop(setting, _why_left_over(setting))
    steps = list(dict.fromkeys([_FIRST_STEP, *base.steps, _LAST_STEP]))
    dropped, differences = (list(dict.fromkeys(lines)) for lines in (base.dropped, base.differences))
    return Migration(_text(base.config, scoped), dropped, differences, steps)


def _why_left_over(setting: Setting) -> str:
    key = setting.path.rpartition(".")[2].lower()
    if "cpuclass" in key or setting.path.lower() == "cpu":
        return "write nearfar's cpuClasses by hand, and give them with the preference cpu-class"
    if key.startswith("irq") or "interrupts" in key:
        return "set quiet by hand, to keep interrupts off exclusive CPUs"
    return "nothing here stands for it"


def _rank(source: Source) -> int:
    scope = source.name.partition(".")[0]
    return _SCOPES.index(scope) if scope in _SCOPES else 0


def _node_selector(source: Source) -> tuple[str, str] | None:
    scope, _, name = source.name.partition(".")
    domain = "cri-resource-manager.intel.com" if source.program is Program.RESOURCE_MANAGER else "config.nri"
    labels = {"group": f"{domain}/group", "node": "kubernetes.io/hostname"}
    return (labels[scope], name) if scope in labels and name else None


def _translate(source: Source, result: Translation) -> None:
    settings = source.settings
    if source.program is Program.RESOURCE_MANAGER:
        result.steps += _RESOURCE_MANAGER_STEPS
        _translate_resource_manager(settings.at("policy"), result)
        return
    result.steps += _PLUGIN_STEPS
    translate_resources(settings, result)
    if source.program is Program.TOPOLOGY_AWARE:
        translate_topology_aware(settings, result, bursts_in="package")
    elif source.program is Program.BALLOONS:
        translate_balloons(settings, result)
    else:
        _only_observe(settings, result)
    if publishes := settings.at("agent", "nodeResourceTopology"):
        result.set("kubernetes", "nodeResourceTopology", publishes.flag())


def _translate_resource_manager(policy: Setting, result: Translation) -> None:
    translate_resources(policy, result)
    active = policy.at("active")
    name = active.text("none")
    if name == "topology-aware":
        translate_topology_aware(policy.at(name), result, bursts_in=None)
    elif name == "balloons":
        translate_balloons(policy.at(name), result)
    elif name in ("static", "static-plus"):
        result.differs(
            active, "a Guaranteed request between 1 and 2 CPUs gets one exclusive CPU and shared ones"
        )
        result.differs(active, "a container that finds too few CPUs waits on shared ones, or preempts")
    elif name in ("none", "null"):
        _only_observe(active, result)
    else:
        result.config["preferSharedCPUs"] = True
        result.drop(
            active, f"the pools of {quoted(name)} have no equal here; every container runs on the shared CPUs"
        )


def _only_observe(setting: Setting, result: Translation) -> None:
    result.config["apply"] = "observe"
    result.differs(setting, "it names no policy that pins containers, so nearfar only observes")


def _text(base: dict[str, Any], scoped: dict[tuple[str, str], dict[str, Any]]) -> str:
    earlier, overrides = [base], []
    for (label, value), config in scoped.items():
        overrides.append({"nodeSelector": {label: value}} | _replacing(config, earlier))
        earlier.append(config)
    document = base | ({"overrides": overrides} if overrides else {})
    text: str = yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=False)
    try:
        Configuration(text, "the result")
    except ConfigError as error:
        raise MigrationError(
            f"a value cannot be carried over: {error.fault.cause if error.fault else error}"
        ) from None
    return text


def _replacing(config: dict[str, Any], earlier: list[dict[str, Any]]) -> dict[str, Any]:
    """The other program's configurations replace each other, but overrides merge: null removes a key."""
    merged = dict.fromkeys(key for each in earlier for key in each) | config
    for key, value in config.items():
        if isinstance(value, dict):
            merged[key] = _replacing(value, [each[key] for each in earlier if key in each])
    return merged
