"""A container's rules under one configuration: its pod's annotations, the operator's policies, and trust."""

from dataclasses import replace

from msgspec import structs

from agent.config.model import Settings
from agent.demand.cpus import CpuDemand, cpus_due
from agent.demand.limits import within_container_limit
from agent.rules.model import ContainerRules, Exemption, PodRules
from agent.rules.policy_set import PodFacts, PodUnderPolicies
from agent.text import quoted
from agent.workload.model import Container
from topology.machine import Level


def pod_rules_under(container: Container, settings: Settings) -> PodRules:
    """Return the rules of a container and its pod mates."""
    pod = container.pod
    if not settings.policies:
        return pod.rules

    def request_of(name: str) -> int | None:
        resources = container.resources if name == container.name else pod.info.containers.get(name)
        return resources.cpu_request if resources else None

    facts = PodFacts(pod.namespace, pod.name, pod.labels, pod.qos.value, request_of)
    return PodUnderPolicies(pod.rules, settings.policy_set, facts, pod.info.containers)


def rules_and_cpus(
    spec: Container, settings: Settings, trusted: bool, *, runs_shared: bool
) -> tuple[ContainerRules, CpuDemand]:
    """The two depend on each other: some rules hold only for a container with exclusive CPUs."""
    pod_rules = pod_rules_under(spec, settings)
    rules = pod_rules.for_container(spec.name, Exemption.EPHEMERAL if spec.is_ephemeral else None)
    deferred = False
    if (enforced := rules.without_opt_outs) and cpus_due(spec, enforced, trusted, settings).exclusive:
        rules, deferred = rules if runs_shared else enforced, runs_shared
    if rules.exclusive_only and not trusted:
        rules = _as_a_tenant(rules, spec.pod.namespace)
    cpus = cpus_due(spec, rules, trusted, settings)
    if runs_shared and cpus.exclusive and rules.preferences.movable is False:
        cpus = CpuDemand(shared=spec.resources.cpu_request, deferred=True)
    elif deferred:
        cpus = structs.replace(cpus, deferred=True)
    if (rules.exclusive_only or rules.refusal) and not cpus.exclusive and not spec.is_ephemeral:
        rules = _for_shared_cpus(spec, pod_rules, trusted)
    return within_container_limit(spec, rules, cpus), cpus


def _for_shared_cpus(spec: Container, pod_rules: PodRules, trusted: bool) -> ContainerRules:
    is_init = spec.name in spec.pod.info.init_containers
    rules = pod_rules.for_container(spec.name, Exemption.SHARED_INIT if is_init else Exemption.SHARED)
    return rules if trusted else _as_a_tenant(rules, spec.pod.namespace)


def _as_a_tenant(rules: ContainerRules, namespace: str) -> ContainerRules:
    """Refuse the pod's own rules that hold more idle than the rest of one core. A running one loses them."""
    whole = "wholeCores" if rules.whole_cores else "own" if rules.own == Level.CORE else None
    causes = []
    if rules.own not in (None, Level.CORE) and "own" not in rules.policy_of:
        causes.append(f"own: {rules.own}")
        rules = replace(rules, own=None)
    if rules.threads_per_core and (whole or rules.own):
        holding = {"threadsPerCore", *filter(None, (whole, rules.own and "own"))}
        if not holding <= rules.policy_of.keys():
            causes.append(f"threadsPerCore with {whole or 'own'}")
            rules = replace(rules, threads_per_core=None)
    if not causes or rules.refusal:
        return rules
    cause = (
        f"holds more CPUs than it requests, and the namespace {quoted(namespace)} is not in trustedNamespaces"
    )
    cause = f"{causes[0]} {cause}"
    return replace(rules, refusal=f"nearfar/placement: {cause}", needs_trust=cause)
