"""Warns when a sidecar makes a pod Burstable, and so costs its app the exclusive CPUs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from agent.config.model import Settings
from agent.manifests.objects import Remark
from agent.manifests.refusals import demand_in
from agent.manifests.templates import Template
from agent.rules.compile import CompiledPod
from agent.text import listed, quoted
from agent.workload.model import Qos, Resources


class _Injector(NamedTuple):
    """A webhook that adds a container whose requests are, by default, not its limits."""

    name: str
    prefix: str
    switch: str
    sizes: tuple[tuple[str, str], tuple[str, str]]
    """The annotations with the request and the limit, for CPU and for memory."""


_INJECTORS = (
    _Injector(
        "Istio",
        "sidecar.istio.io/",
        "sidecar.istio.io/inject",
        (("proxyCPU", "proxyCPULimit"), ("proxyMemory", "proxyMemoryLimit")),
    ),
    _Injector(
        "Linkerd",
        "config.linkerd.io/proxy-",
        "linkerd.io/inject",
        (("cpu-request", "cpu-limit"), ("memory-request", "memory-limit")),
    ),
    _Injector(
        "Dapr",
        "dapr.io/sidecar-",
        "dapr.io/enabled",
        (("cpu-request", "cpu-limit"), ("memory-request", "memory-limit")),
    ),
    _Injector(
        "Vault",
        "vault.hashicorp.com/agent-",
        "vault.hashicorp.com/agent-inject",
        (("requests-cpu", "limits-cpu"), ("requests-mem", "limits-mem")),
    ),
)


def costly_sidecars(template: Template, rules: CompiledPod, variants: Sequence[Settings]) -> Iterator[Remark]:
    shape, spec = template.shape, template.workload.template.at("spec")
    # With resources of its own, a pod's class does not depend on its containers.
    if not shape.containers or spec.at("resources").entries():
        return
    apps = [
        name
        for name, resources in shape.containers.items()
        if _is_exact(resources)
        and any(demand_in(template, rules, name, each, Qos.GUARANTEED).exclusive for each in variants)
        and not all(demand_in(template, rules, name, each, Qos.BURSTABLE).exclusive for each in variants)
    ]
    if not apps:
        return
    loss = f"{listed(map(quoted, apps), 'and')} {'gets' if len(apps) == 1 else 'get'} no exclusive CPUs"
    source = template.workload.source
    for container in spec.at("initContainers").items() + spec.at("containers").items():
        name = container.at("name").text()
        if not _is_exact((shape.init | shape.containers)[name]):
            cause = f"the container {quoted(name)} makes the pod Burstable, so {loss}"
            advice = "give it CPU and memory limits, and no lower requests"
            yield Remark(source.file, container.line, f"{cause}; {advice}")
    for injector in _INJECTORS:
        for field, given in (("labels", template.labels), ("annotations", template.annotations)):
            if given.get(injector.switch, "").lower() in ("true", "enabled") and (
                keys := _unequal(injector, template)
            ):
                cause = f"{injector.name}'s default sidecar makes the pod Burstable, so {loss}"
                switch = template.workload.template.at("metadata", field, injector.switch)
                yield source.remark(switch, f"{cause}; set {', and '.join(keys)}")
                break


def _is_exact(resources: Resources) -> bool:
    return (
        0 < resources.cpu_limit == resources.cpu_request
        and 0 < resources.memory_limit == resources.memory_request
    )


def _unequal(injector: _Injector, template: Template) -> list[str]:
    pairs = ((injector.prefix + request, injector.prefix + limit) for request, limit in injector.sizes)
    given = template.annotations
    return [
        f"{request} equal to {limit}"
        for request, limit in pairs
        if given.get(request, "") != given.get(limit)
    ]
