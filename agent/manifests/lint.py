"""Checks the annotations of the pod templates in manifests."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from agent.config.checks import profile_names
from agent.config.model import Settings
from agent.manifests.templates import Survey, Template
from agent.rules.compile import CompiledPod, compile_pod
from agent.rules.container_names import unknown_names
from agent.rules.context import Finding
from agent.rules.labels import BUILT_IN_KEYS, KUBERNETES_KEYS, PLATFORM_KEYS
from agent.text import closest, did_you_mean, quoted, suggestion


class Problem(Struct, frozen=True):
    file: str
    line: int
    severity: Literal["error", "warning"]
    """An error refuses the pod's containers."""
    message: str
    object: str | None = None
    """As in Deployment/default/web."""
    annotation: str | None = None


def lint(survey: Survey, variants: Sequence[Settings] | None) -> list[Problem]:
    """Return the problems, file by file. `variants` are the settings of the nodes, if they are known."""
    problems = [Problem(remark.file, remark.line, "warning", remark.cause) for remark in survey.remarks]
    for template in survey.templates:
        problems += _lint_template(template, variants)
    return sorted(problems, key=lambda problem: (problem.file, problem.line))


def _lint_template(template: Template, variants: Sequence[Settings] | None) -> Iterator[Problem]:
    rules = compile_pod(template.annotations)
    source = template.workload.source
    findings = [*rules.findings, *unknown_names(rules, template.container_names)]
    findings += _misspelt_labels(rules) if variants is None else _not_configured(rules, variants)
    for finding in findings:
        yield Problem(
            file=source.file,
            line=template.line_of(finding),
            severity="error" if finding.refuses else "warning",
            message=finding.message,
            object=f"{source.kind}/{source.namespace}/{template.workload.name}",
            annotation=finding.annotation,
        )


def _misspelt_labels(rules: CompiledPod) -> Iterator[Finding]:
    """Without a configuration any label may be the operator's, so only near misses count."""
    for label, mention in rules.cpu_labels.items():
        guess = closest(label, [*BUILT_IN_KEYS, *KUBERNETES_KEYS, *PLATFORM_KEYS], cutoff=0.75)
        if guess and guess != label:
            yield Finding(
                *mention, f"{quoted(label)} is not a built-in CPU label; did you mean {quoted(guess)}?"
            )


def _not_configured(rules: CompiledPod, variants: Sequence[Settings]) -> Iterator[Finding]:
    labels = {key for settings in variants for zone in settings.zones for key in zone.labels}
    labels.update(BUILT_IN_KEYS, KUBERNETES_KEYS, PLATFORM_KEYS)
    for label, mention in rules.cpu_labels.items():
        if label not in labels:
            yield Finding(*mention, f"no CPU has the label {quoted(label)}{did_you_mean(label, labels)}")
    profiles = dict.fromkeys(name for settings in variants for name in profile_names(settings))
    for profile, mention in rules.profiles.items():
        if profile not in profiles:
            yield Finding(*mention, f"there is no profile {quoted(profile)}{suggestion(profile, profiles)}")
