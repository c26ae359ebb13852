"""Reads manifests as far as `lint` and `plan` both need: their workloads, each with its pod template."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.documents.node import Node
from agent.manifests.budgets import Budget, read_budgets
from agent.manifests.objects import KubeObject, Remark, located, read_objects
from agent.manifests.priorities import PriorityClasses
from agent.manifests.workloads import Workload, find_workloads
from agent.rules.annotation_keys import is_ours
from agent.rules.context import Finding
from agent.rules.selectors import read_label_map
from agent.workload.model import Standing
from agent.workload.pod_info import read_standing
from agent.workload.pod_resources import PodShape, read_shape


class Template(NamedTuple):
    workload: Workload
    labels: dict[str, str]
    annotations: dict[str, str]
    shape: PodShape
    standing: Standing

    @property
    def container_names(self) -> list[str]:
        return [*self.shape.init, *self.shape.containers]

    def line_of(self, finding: Finding) -> int:
        """Return a finding's line in the file. Only a block under | keeps its lines as they are."""
        node = self.workload.template.at("metadata", "annotations", finding.annotation)
        if not finding.line:
            return node.key_line
        return node.line + finding.line if node.style == "|" else node.line


@dataclass(slots=True)
class Survey:
    templates: list[Template] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    """Mistakes in the manifests."""
    skipped: list[Remark] = field(default_factory=list)
    """What may well be right, but is missing from a plan."""


def survey_manifests(paths: Sequence[str]) -> Survey:
    survey = Survey()
    objects = read_objects(paths, survey.remarks, survey.skipped)
    classes = PriorityClasses(objects)
    survey.budgets = read_budgets(objects)
    for workload in find_workloads(objects, survey.remarks, survey.skipped):
        with located(workload.source.file):
            metadata, spec = workload.template.at("metadata"), workload.template.at("spec")
            shape = read_shape(spec)
            standing = classes.apply(read_standing(spec, shape, workload.owner), workload, survey.skipped)
            annotations = _annotations(metadata.at("annotations"), workload.source, survey.remarks)
            labels = _labels(metadata.at("labels"))
        survey.templates.append(Template(workload, labels, annotations, shape, standing))
    return survey


def _labels(node: Node) -> dict[str, str]:
    return {key: "" if node.at(key).is_null else value for key, value in read_label_map(node).items()}


def _annotations(node: Node, source: KubeObject, remarks: list[Remark]) -> dict[str, str]:
    for key, child in node.entries().items():
        if not isinstance(child.value, str):
            raise child.key_error(f'an annotation must be text: write "{child.label}: |" and indent it below')
        if (child.is_number or child.is_boolean) and is_ours(key):
            remarks.append(
                source.remark(child, f'{key}: Kubernetes needs quotes here, as in "{child.value}"')
            )
    return {key: child.text_or("") for key, child in node.entries().items()}
