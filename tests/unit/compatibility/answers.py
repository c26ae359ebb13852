"""Describe what a running agent and the commands answer: routes, JSON fields and metrics."""

import asyncio
import json
import os
import re
from contextlib import suppress

from click.testing import CliRunner
from prometheus_client.parser import text_string_to_metric_families

from agent.cli.main import nearfar
from tests.support.runtime import CallFailed
from tests.unit.compatibility.node import new_node
from tests.unit.compatibility.populations import burstable, pod, rules, towards

_MACHINE = "sockets=2,cores=2,threads=2,memory=4Gi,hugepages-2Mi=64Mi,nic=eth0@1"
_REQUESTS = (
    "GET /healthz",
    "GET /readyz",
    "GET /v1/status",
    "GET /v1/topology",
    "GET /v1/explain/default/web/app",
    "GET /v1/explain/default/none/app",
    "POST /v1/rebalance?dry_run=true",
    "POST /v1/rebalance",
    "POST /v1/resume",
    "POST /v1/release",
)
_COMMANDS = (
    "status",
    "explain default/web/app",
    "topology",
    "plan --explain -",
    "lint -",
    "rebalance",
)
_FIXED_LABELS = ("amount", "mode", "outcome", "strength")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): ""}


def _pods():
    """Whatever the heuristics, these cause a move, a refusal, an unmet rule and a finding."""
    return [
        pod("batch", 6),
        pod("db", 4, namespace="kube-system", priority=1000),
        burstable("web", affinity=towards("db"), movable="perhaps"),
        burstable("nowhere", placement=rules(nodeName="numa/7")),
    ]


def _manifest(sandbox, containers):
    cpu = f"{containers[0].linux.resources.cpu.shares.value * 1000 // 1024}m"
    annotations = {key: value for key, value in sandbox.annotations.items() if key.startswith("nearfar/")}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": sandbox.name, "namespace": sandbox.namespace, "annotations": annotations},
        "spec": {
            "priority": int(annotations.get("nearfar/priority", 0)),
            "containers": [{"name": "app", "resources": {"limits": {"cpu": cpu, "memory": "64Mi"}}}],
        },
    }


async def describe_answers():
    described = {}
    async with new_node(_MACHINE, {}) as node, node.agent():
        for sandbox, (container,) in _pods():
            with suppress(CallFailed):
                await node.launch(sandbox, container)
        await node.settled_status()
        described["GET /metrics"] = describe_metrics((await node.request("GET", "/metrics"))[1])
        for command in _COMMANDS:
            described[command] = shape([await _run(node, command)])
        for request in _REQUESTS:
            code, body = await node.request(*request.split())
            described[request] = {code: shape([json.loads(body)]) if body.startswith("{") else body.strip()}
        for command in ("release", "release --undo"):
            described[command] = shape([await _run(node, command)])
        # The fake runtime takes the doctor's probe for a plugin, so that comes last.
        diagnosis = await _run(node, "doctor")
        described["doctor"] = shape([diagnosis])
        described["the checks of doctor"] = " ".join(sorted(each["name"] for each in diagnosis["checks"]))
    return _with_shared_parts(described, {})


async def _run(node, command):
    manifests = "\n".join(json.dumps(_manifest(*each)) for each in _pods())
    environment = dict.fromkeys(os.environ) | node.environment
    arguments = [*command.split(), "--json"]
    result = await asyncio.to_thread(CliRunner().invoke, nearfar, arguments, manifests, environment)
    assert result.stdout, f"nearfar {command}: {result.stderr or result.exception!r}"
    return json.loads(result.stdout)


def shape(values):
    """Return the fields and JSON types that these values have between them. Null has no type."""
    objects = [each for each in values if isinstance(each, dict)]
    lists = [each for each in values if isinstance(each, list)]
    if lists:
        return {"[]": shape([item for each in lists for item in each])}
    if not objects:
        return " ".join(sorted({_TYPES[type(each)] for each in values})).strip()
    fields = {}
    for key, value in (item for each in objects for item in each.items()):
        fields.setdefault(re.sub(r"\b\d+$", "N", key), []).append(value)
    return {key: shape(each) for key, each in fields.items()}


def describe_metrics(text):
    described = {}
    for family in text_string_to_metric_families(text):
        labels = {}
        for label, value in sorted({item for sample in family.samples for item in sample.labels.items()}):
            labels.setdefault(label, []).extend([value] if label in _FIXED_LABELS else [])
        if family.name.startswith("nearfar_"):
            described[family.name] = {family.type: {label: " ".join(each) for label, each in labels.items()}}
    return described


def _with_shared_parts(described, seen):
    """Make equal maps one object, which YAML then writes only once."""
    if not isinstance(described, dict):
        return described
    described = {key: _with_shared_parts(value, seen) for key, value in described.items()}
    return seen.setdefault(repr(described), described) if len(described) > 3 else described
