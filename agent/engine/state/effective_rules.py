"""A container's rules under one configuration: its pod's annotations, the operator's policies, and trust."""

from agent.config.model import Settings
from agent.engine.state.demand import Demand, demand_of, in_namespaces
from agent.rules.model import ContainerRules, Exemption, PodRules
from agent.rules.policy_set import PodFacts, PodUnderPolicies
from agent.workload.model import Container


def pod_rules_under(container: Container, settings: Settings) -> PodRules:
    """Return the rules of a container and its pod mates."""
    pod = container.pod
    if not settings.policies:
        return pod.rules
    known = {**pod.standing.containers, container.name: container.resources}
    requests = {name: resources.cpu_request for name, resources in known.items()}
    facts = PodFacts(pod.namespace, pod.name, pod.labels, pod.qos.value, requests)
    return PodUnderPolicies(pod.rules, settings.policy_set, facts, pod.standing.containers)


def rules_and_demand(spec: Container, settings: Settings, trusted: bool) -> tuple[ContainerRules, Demand]:
    """`trusted` is whether its namespace is."""
    pod_rules = pod_rules_under(spec, settings)
    rules = pod_rules.for_container(spec.name, Exemption.EPHEMERAL if spec.is_ephemeral else None)
    demand = demand_of(spec, rules, trusted, settings)
    if rules.exclusive_only and not demand.exclusive and not spec.is_ephemeral:
        is_init = spec.name in spec.pod.standing.init_containers
        rules = pod_rules.for_container(spec.name, Exemption.SHARED_INIT if is_init else Exemption.SHARED)
    return rules, demand


def rules_under(container: Container, settings: Settings) -> tuple[ContainerRules, Demand]:
    trusted = in_namespaces(container.pod.namespace, settings.trusted_namespaces)
    return rules_and_demand(container, settings, trusted)


def demand_under(container: Container, settings: Settings) -> Demand:
    """Return which kind of CPUs a container asks for, whatever the machine."""
    return rules_under(container, settings)[1]
