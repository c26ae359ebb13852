"""Reads manifests as far as `lint` and `plan` both need: their workloads, each with its pod template."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from agent.documents.node import DocumentError, Node
from agent.manifests.budgets import Budget, read_budgets
from agent.manifests.config_maps import is_our_config_map
from agent.manifests.custom_kinds import custom_workloads
from agent.manifests.gpus import DeviceRequests, read_device_requests
from agent.manifests.objects import KubeObject, ManifestError, Remark, noting, read_objects
from agent.manifests.priorities import PriorityClasses
from agent.manifests.shapes import is_meant_for_us, peek
from agent.manifests.workloads import Workload, is_built_in_workload, may_hold_pods, read_workload
from agent.rules.annotation_keys import is_ours
from agent.rules.reading import Finding
from agent.rules.selectors import read_label_map
from agent.workload.model import PodInfo, Qos, Resources
from agent.workload.pod_info import read_pod_info
from agent.workload.pod_resources import PodShape, read_shape

_NO_CONTAINERS = PodShape(Qos.BEST_EFFORT, Resources(), {}, {})


class Template(NamedTuple):
    workload: Workload
    labels: dict[str, str]
    annotations: dict[str, str]
    shape: PodShape
    info: PodInfo
    devices: DeviceRequests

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
    config_maps: list[KubeObject] = field(default_factory=list)
    """Those that hold nearfar's own configuration."""
    remarks: list[Remark] = field(default_factory=list)
    """Mistakes in the manifests."""
    skipped: list[Remark] = field(default_factory=list)
    """The objects that a plan leaves out, though they may be valid."""
    errors: list[ManifestError] = field(default_factory=list)
    """One for each file or object that cannot be used."""


def survey_manifests(
    paths: Sequence[str], namespace: str = "default", classes_in_cluster: Sequence[KubeObject] = ()
) -> Survey:
    """`namespace` is for the objects that name none."""
    survey = Survey()
    objects = read_objects(paths, survey.remarks, survey.skipped, survey.errors, namespace)
    classes = PriorityClasses(objects, survey.errors, classes_in_cluster)
    survey.budgets = read_budgets(objects, survey.errors)
    for source in objects:
        with noting(survey.errors, source.file):
            if is_built_in_workload(source):
                survey.templates.append(_template(read_workload(source, survey.remarks), classes, survey))
            elif is_our_config_map(source):
                survey.config_maps.append(source)
            elif may_hold_pods(source, survey.skipped):
                workloads = custom_workloads(source, survey.remarks, survey.skipped)
                survey.templates += [_custom_template(each, classes, survey) for each in workloads]
    return survey


def _template(workload: Workload, classes: PriorityClasses, survey: Survey) -> Template:
    metadata, spec = workload.template.at("metadata"), workload.template.at("spec")
    shape, devices = read_shape(spec), read_device_requests(spec)
    info = classes.apply(read_pod_info(spec, shape, workload.owner), workload, survey.skipped)
    labels = _labels(metadata.at("labels"))
    annotations = _annotations(metadata.at("annotations"), workload.source, survey.remarks)
    return Template(workload, labels, annotations, shape, info, devices)


def _custom_template(workload: Workload, classes: PriorityClasses, survey: Survey) -> Template:
    """If the rest of it cannot be read, its annotations can still be checked."""
    if not (workload.error or workload.template.at("spec").is_null):
        try:
            return _template(workload, classes, survey)
        except DocumentError as error:
            workload = workload if workload.partial else workload.unreadable(error)
    node = peek(workload.template, "metadata", "annotations")
    annotations = _annotations(node, workload.source, survey.remarks) if is_meant_for_us(node) else {}
    if workload.error and annotations:
        survey.remarks.append(Remark(workload.source.file, workload.error.line, workload.error.cause))
    return Template(workload, {}, annotations, _NO_CONTAINERS, PodInfo(), DeviceRequests({}, {}))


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
