"""Checks the annotations of the pod templates in manifests."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from agent.config.checks import profile_names
from agent.config.model import Settings
from agent.config.policies import label_values
from agent.manifests.config_maps import CheckedConfigMap, FurtherCheck, check_config_map
from agent.manifests.quiet import ungranted_requests
from agent.manifests.refusals import members_of, past_container_limit, refusals
from agent.manifests.sidecars import costly_sidecars
from agent.manifests.templates import Survey, Template
from agent.rules.compile import CompiledPod, compile_pod
from agent.rules.container_names import unknown_names
from agent.rules.contradictions import needed_labels
from agent.rules.labels import KNOWN_KEYS
from agent.rules.reading import Finding
from agent.text import closest, did_you_mean, quoted, suggestion

Severity = Literal["error", "warning"]

_LIKELY_SETTINGS = (Settings(), Settings(trusted_namespaces=("*",)))
"""What stands in for a configuration that is not given."""
_NODE_LABEL = re.compile(
    r"(.*\.)?(kubernetes\.io|k8s\.io|k8s\.aws|karpenter\.sh|amazonaws\.com|azure\.com|google\.com|gke\.io|nvidia\.com)/"
)


class Problem(Struct, frozen=True):
    file: str
    line: int
    severity: Severity
    """An error refuses a container on every machine, or makes the agent reject its configuration."""
    message: str
    object: str | None = None
    """As in Deployment/default/web."""
    annotation: str | None = None


def lint(
    survey: Survey, variants: Sequence[Settings] | None, further: FurtherCheck | None = None
) -> list[Problem]:
    """Return the problems, file by file. `variants` are the settings of the nodes, if they are known."""
    problems = [Problem(remark.file, remark.line, "warning", remark.cause) for remark in survey.remarks]
    config_maps = [check_config_map(source, further) for source in survey.config_maps]
    problems += [problem for checked in config_maps for problem in _config_problems(checked)]
    if variants is None and config_maps and all(checked.variants for checked in config_maps):
        variants = [settings for checked in config_maps for settings in checked.variants]
    for template in survey.templates:
        problems += _lint_template(template, variants)
    return sorted(problems, key=lambda problem: (problem.file, problem.line))


def _config_problems(checked: CheckedConfigMap) -> Iterator[Problem]:
    source = checked.source
    name = f"{source.kind}/{source.namespace}/{source.name}"
    for line, cause, rejects in checked.findings:
        yield Problem(source.file, line, "error" if rejects else "warning", cause, name)


def _lint_template(template: Template, variants: Sequence[Settings] | None) -> Iterator[Problem]:
    rules = compile_pod(template.annotations)
    source = template.workload.source
    name = f"{source.kind}/{source.namespace}/{template.workload.name}"
    for finding in dict.fromkeys(_findings(template, rules, variants)):
        severity: Severity = "error" if finding.refuses else "warning"
        yield Problem(
            source.file, template.line_of(finding), severity, finding.message, name, finding.annotation
        )
    settings = variants or _LIKELY_SETTINGS
    ungranted = ungranted_requests(template, rules, settings, configured=bool(variants))
    for remark in (*costly_sidecars(template, rules, settings), *ungranted):
        yield Problem(remark.file, remark.line, "warning", remark.cause, name)


def _findings(
    template: Template, rules: CompiledPod, variants: Sequence[Settings] | None
) -> Iterator[Finding]:
    yield from rules.findings
    for finding in unknown_names(rules, template.container_names):
        # An operator may add containers to a custom kind's pods, so only a likely typo is reported.
        if finding.container or not template.workload.partial:
            yield finding
    too_large = [list(past_container_limit(template, rules, each)) for each in variants or _LIKELY_SETTINGS]
    if all(too_large):
        # An error holds only if it holds on every node.
        mildest = min((each[0] for each in too_large), key=lambda finding: finding.refuses)
        yield mildest
        if mildest.refuses:
            # The checks below compare every pair of containers.
            return
    if not (rules.has_placement or any(each.policies for each in variants or ())):
        return
    if variants is None:
        yield from _unlikely_labels(template, rules)
    else:
        yield from _not_configured(template, rules, variants)
    each_node = [list(refusals(template, rules, each)) for each in variants or _LIKELY_SETTINGS]
    if all(each_node):
        yield from each_node[0]


def _unlikely_labels(template: Template, rules: CompiledPod) -> Iterator[Finding]:
    """A configuration may define any label, so report only likely typos and the labels of nodes."""
    causes = {}
    for label in rules.cpu_labels.keys() - KNOWN_KEYS:
        if guess := closest(label, KNOWN_KEYS, cutoff=0.86 if "/" in label else 0.75):
            causes[label] = f"{quoted(label)} is not a built-in CPU label; did you mean {quoted(guess)}?"
        elif _NODE_LABEL.match(label):
            causes[label] = f"{quoted(label)} is a label of nodes, not of CPUs; use it in the pod's spec."
    needed = _needed_labels(template, rules, _LIKELY_SETTINGS, causes.keys())
    for label, cause in sorted(causes.items()):
        fate = " The container is refused unless the configuration defines it." * (label in needed)
        yield Finding(*rules.cpu_labels[label], cause + fate)


def _not_configured(
    template: Template, rules: CompiledPod, variants: Sequence[Settings]
) -> Iterator[Finding]:
    labels = {key for settings in variants for zone in settings.zones for key in zone.labels}
    labels.update(KNOWN_KEYS)
    missing = [label for label in rules.cpu_labels if label not in labels]
    needed = _needed_labels(template, rules, variants, missing)
    for label in missing:
        cause = f"no CPU has the label {quoted(label)}{did_you_mean(label, labels)}"
        yield Finding(*rules.cpu_labels[label], cause, refuses=label in needed)
    profiles = dict.fromkeys(name for settings in variants for name in profile_names(settings))
    for profile, mention in rules.profiles.items():
        if profile not in profiles:
            yield Finding(*mention, f"there is no profile {quoted(profile)}{suggestion(profile, profiles)}")


def _needed_labels(
    template: Template, rules: CompiledPod, variants: Sequence[Settings], absent: Collection[str]
) -> set[str]:
    """Return those of the absent labels for want of which a container is refused on every node."""
    if not absent:
        return set()
    needed = set(absent)
    for settings in variants:
        values = {**label_values(settings.zones), **dict.fromkeys(absent, (None,))}
        members = members_of(template, rules, settings)
        needed &= {label for each in members for label in needed_labels(each.rules, values)}
    return needed
