"""The workloads inside kinds that Kubernetes itself does not have, such as a Rollout or a RayCluster.

Nothing is known of such a kind, so what cannot be read is left out of a plan and is no error.
"""

import re

from agent.documents.node import DocumentError, Node
from agent.manifests.custom_replicas import replicas_of, roles_of
from agent.manifests.objects import KubeObject, Remark
from agent.manifests.shapes import Parts, Path, dotted, our_keys, parts_of, peek
from agent.manifests.validation import check_name, check_template
from agent.manifests.workloads import Workload, labels_meant_as_annotations

# These describe pods that other objects make.
_BLUEPRINT = re.compile("(Template|Runtime|Policy|Class|Profile|Preset|Default|Definition)$")
_POLICY_FIELD = re.compile("patch|pattern|mutate|override|default", re.IGNORECASE)
_ANNOTATIONS_OF_A_SPEC = (
    ("podMetadata", "annotations"),
    ("podAnnotations",),
    ("metadata", "annotations"),
    ("annotations",),
)


def custom_workloads(source: KubeObject, remarks: list[Remark], skipped: list[Remark]) -> list[Workload]:
    parts = parts_of(source.node)
    if not any(parts) and "." not in source.group:
        return []
    name = source.name or peek(source.node, "metadata", "generateName").text_or(source.kind.lower())
    base = Workload(source, source.node, name.rstrip("-"), f"{source.kind}/{name}", [], custom=True)
    templates = [path[:-1] for path in parts.pod_specs if _is_in_a_template(path)]
    workloads = [_from_template(base, *each) for each in zip(templates, roles_of(templates), strict=True)]
    whole = [each for each in workloads if not each.left_out]
    workloads += [_from_bare_spec(base, path) for path in parts.pod_specs if not _is_in_a_template(path)]
    for workload in whole:
        remarks += labels_meant_as_annotations(source, peek(workload.template, "metadata", "labels"))
    used = [peek(each.template, "metadata", "annotations") for each in workloads]
    for annotations in parts.annotations:
        if any(annotations is each for each in used):
            continue
        if whole and annotations is peek(source.node, "metadata", "annotations"):
            remarks += _on_the_object(source, annotations, used, templates[0])
        else:
            workloads.append(_partial(base, annotations, Node("", annotations.key_line), ""))
    if not parts.pod_specs:
        workloads += _without_a_template(base, parts, skipped)
    return workloads


def _without_a_template(base: Workload, parts: Parts, skipped: list[Remark]) -> list[Workload]:
    source = base.source
    on_the_object = peek(source.node, "metadata", "annotations")
    if any(each is on_the_object for each in parts.annotations):
        cause = f"the {source.kind} has no pod template, so nearfar's annotations may not reach any pod"
        skipped.append(source.remark(on_the_object, cause))
    # A Rollout may borrow a Deployment's template, and a TrainJob has that of its runtime.
    references = (peek(source.node, "spec", field) for field in ("workloadRef", "runtimeRef"))
    if reference := next((each for each in references if not each.is_null), None):
        sign, cause = reference, f"its pod template is in another object, named by {reference.key}"
    elif "." in source.group and (signs := [*parts.signs, *parts.annotations]):
        sign, cause = signs[0], "it has no pod template"
    else:
        return []
    nothing = Node("", sign.key_line)
    return [_partial(base, nothing, nothing, cause)]


def _is_in_a_template(path: Path) -> bool:
    return len(path) > 2 and path[-1].key == "spec"


def _from_template(base: Workload, path: Path, role: str) -> Workload:
    template = path[-1]
    workload = base._replace(template=template)
    if _BLUEPRINT.search(base.source.kind) or any(_POLICY_FIELD.search(node.key) for node in path):
        return workload._replace(
            left_out=f"{dotted(path)} is a pattern for other objects' pods", partial=True
        )
    try:
        check_name(base.source.node.at("metadata", "name"))
        _name_containers(template.at("spec"))
        check_template(template)
        replicas = replicas_of(base.source, base.name, role, path)
    except DocumentError as error:
        return workload.unreadable(error)
    return workload._replace(
        replicas=replicas, left_out="" if replicas else f"{dotted(path)} has no replicas now"
    )


def _name_containers(spec: Node) -> None:
    """Knative lets a container go without a name, and then calls it this."""
    containers = spec.at("containers").items()
    for number, container in enumerate(containers):
        if container.at("name").is_null:
            name = "user-container" + f"-{number}" * (len(containers) > 1)
            container.entries()["name"] = Node(name, container.line)


def _from_bare_spec(base: Workload, path: Path) -> Workload:
    """Without a template around them, containers are mostly additions to a pod that the operator builds."""
    spec = path[-1]
    candidates = (peek(spec, *keys) for keys in _ANNOTATIONS_OF_A_SPEC)
    annotations = next((each for each in candidates if isinstance(each.value, dict)), Node("", spec.line))
    return _partial(base, annotations, spec, f"{dotted(path)}.containers is not in a whole pod template")


def _partial(base: Workload, annotations: Node, spec: Node, left_out: str) -> Workload:
    metadata = Node({"annotations": annotations}, annotations.key_line)
    template = Node({"metadata": metadata, "spec": spec}, spec.key_line)
    return base._replace(template=template, left_out=left_out, partial=True)


def _on_the_object(source: KubeObject, annotations: Node, used: list[Node], template: Path) -> list[Remark]:
    advice = f"may not reach the pods from here; put it under {dotted(template)}.metadata.annotations"
    return [
        source.remark(annotations.at(key), f"{key} {advice}")
        for key in our_keys(annotations)
        if all(peek(each, key).is_null for each in used)
    ]
