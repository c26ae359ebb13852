"""Which of the manifests' workloads would make pods, and the names of those pods."""

import itertools
import uuid
from collections import defaultdict
from typing import NamedTuple

from agent.manifests.budgets import Budget
from agent.manifests.objects import KubeObject, ManifestError, Remark
from agent.manifests.templates import Survey, Template
from agent.manifests.workloads import MOST_REPLICAS, Replica, Workload, without_parents


class WorkloadsToRun(NamedTuple):
    replicas: list[tuple[Template, list[Replica]]]
    budgets: list[Budget]
    remarks: list[Remark]


def workloads_to_run(survey: Survey) -> WorkloadsToRun:
    """Raises the survey's first error."""
    if survey.errors:
        raise survey.errors[0]
    remarks = survey.remarks + survey.skipped
    budgets = {budget.path: budget for budget in survey.budgets}
    replicas = _named_replicas(_templates_to_run(survey.templates, remarks))
    return WorkloadsToRun(replicas, list(budgets.values()), remarks)


def uid_of(namespace: str, name: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{name}"))


def _templates_to_run(templates: list[Template], remarks: list[Remark]) -> list[Template]:
    """As under `kubectl apply`, a later object replaces an earlier one of its name."""
    childless = set(map(id, without_parents([template.workload for template in templates])))
    latest: dict[object, KubeObject] = {}
    of_object: defaultdict[int, list[Template]] = defaultdict(list)
    for template in templates:
        if id(template.workload) not in childless:
            continue
        source = template.workload.source
        key = (
            template.workload.custom and source.group,
            source.kind,
            source.namespace,
            source.name or id(source),
        )
        if (earlier := latest.get(key)) and earlier is not source:
            place = f"{earlier.file}, line {earlier.node.line}"
            remarks.append(
                source.remark(source.node, f"the {source.kind} {source.name} replaces that of {place}")
            )
        latest[key] = source
        of_object[id(source)].append(template)
    chosen = [template for source in latest.values() for template in of_object[id(source)]]
    remarks += [_left_out(template.workload) for template in chosen if template.workload.left_out]
    return [template for template in chosen if template.workload.replicas or not template.workload.custom]


def _left_out(workload: Workload) -> Remark:
    source = workload.source
    line = workload.error.line if workload.error else workload.template.key_line
    return Remark(
        source.file, line, f"pods of the {source.kind} {workload.name} are left out: {workload.left_out}"
    )


def _named_replicas(templates: list[Template]) -> list[tuple[Template, list[Replica]]]:
    """Give every pod a name of its own. Names that Kubernetes would keep as they are come first."""
    if (count := sum(len(template.workload.replicas) for template in templates)) > MOST_REPLICAS:
        raise ManifestError(f"the manifests make {count} pods; the limit is {MOST_REPLICAS}")
    taken: set[tuple[str, str]] = set()
    named: dict[int, list[Replica]] = {}
    for template in sorted(templates, key=_has_made_up_names):
        namespace = template.workload.source.namespace
        replicas = named[id(template)] = []
        for replica in template.workload.replicas:
            names = itertools.chain([replica.name], (f"{replica.name}-{n}" for n in itertools.count(2)))
            name = next(name for name in names if (namespace, name) not in taken)
            taken.add((namespace, name))
            replicas.append(replica._replace(name=name))
    return [(template, named[id(template)]) for template in templates]


def _has_made_up_names(template: Template) -> bool:
    source = template.workload.source
    return template.workload.custom or not source.name or source.kind not in ("Pod", "StatefulSet")
