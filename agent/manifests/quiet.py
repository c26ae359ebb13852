"""Warns of requests for quiet CPUs, CRI-O's among them, that the agent would not grant."""

from collections.abc import Iterator, Sequence

from agent.config.model import Settings
from agent.demand.lending import obstacle_to_lending
from agent.demand.quiet import futile_requests
from agent.manifests.objects import Remark
from agent.manifests.refusals import members_of
from agent.manifests.templates import Template
from agent.rules.compile import CompiledPod
from agent.text import quoted


def ungranted_requests(
    template: Template, rules: CompiledPod, variants: Sequence[Settings], *, configured: bool
) -> Iterator[Remark]:
    """Yield what holds on every node. Unless the settings are `configured`, they may allow anything."""
    spec = template.workload.template.at("spec")
    containers = spec.at("initContainers").items() + spec.at("containers").items()
    lines = {container.at("name").text(): container.line for container in containers}
    first, *others = (list(_warnings(template, rules, each, configured)) for each in variants)
    for name, warning in first:
        if name in lines and all((name, warning) in found for found in others):
            cause = f"the container {quoted(name)}: {warning}"
            yield Remark(template.workload.source.file, lines[name], cause)


def _warnings(
    template: Template, rules: CompiledPod, settings: Settings, configured: bool
) -> Iterator[tuple[str, str]]:
    for member in members_of(template, rules, settings):
        if member.demand is None:
            continue
        exclusive, preferences = bool(member.demand.exclusive), member.rules.preferences
        if configured:
            warnings = member.demand.quiet.warnings
        else:
            warnings = tuple(futile_requests(preferences, preferences.crio, exclusive=exclusive))
        quiet = member.demand.quiet
        obstacle = obstacle_to_lending(member.rules, quiet.level if configured else quiet.asked)
        yield from ((member.name, warning) for warning in (*warnings, obstacle) if warning)
