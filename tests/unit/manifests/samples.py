"""Small Kubernetes objects."""

import yaml

from agent.manifests.lint import lint
from agent.manifests.read import read_manifests
from agent.manifests.templates import survey_manifests


def container(name="app", **limits):
    return {"name": name, "resources": {"limits": limits}}


def template(*containers, labels=None, annotations=None, **spec):
    metadata = {"labels": labels, "annotations": annotations}
    return {"metadata": metadata, "spec": {"containers": list(containers) or [container()], **spec}}


def obj(kind, name, version="v1", **fields):
    return {
        "apiVersion": version,
        "kind": kind,
        **fields,
        "metadata": {**fields.get("metadata", {}), "name": name},
    }


def pod(name="p", *containers, **fields):
    return obj("Pod", name, **template(*containers, **fields))


def controller(kind, name="web", **spec):
    return obj(kind, name, "apps/v1", spec={"template": template(labels={"app": name}), **spec})


def _written(folder, objects):
    path = folder / "objects.yaml"
    path.write_text(yaml.safe_dump_all(objects))
    return [str(path)]


def read(folder, *objects, machine=None):
    return read_manifests(_written(folder, objects), machine)


def findings(folder, *objects, variants=None):
    survey = survey_manifests(_written(folder, objects))
    assert survey.errors == []
    return lint(survey, variants)


def required_cpus(*terms):
    """A term is a list of requirements, each a key, an operator and values."""
    expressions = [
        [{"key": key, "operator": operator, "values": values} for key, operator, *values in term]
        for term in terms
    ]
    selector = {"nodeSelectorTerms": [{"matchExpressions": each} for each in expressions]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": selector}}
