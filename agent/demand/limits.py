"""What is left of the rules of a pod with very many containers. Each would get a search of its own."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain

from agent.demand.cpus import CpuDemand, Isolation
from agent.rules.model import ContainerRules, CpuRule, PeerRule, SpreadRule, Strength
from agent.workload.model import Container, PodInfo

MOST_CONTAINERS = 32
"""Init containers count too."""
_PLACEMENT = "nearfar/placement"


def container_count(info: PodInfo) -> int:
    """Return 0 if the pod's spec is not known."""
    return len(info.containers) + len(info.init_containers)


def refusal_for(count: int) -> str:
    return f"the pod has {count} containers; with a hard rule the limit is {MOST_CONTAINERS}"


def warning_for(count: int) -> str:
    return (
        f"weighted rules between containers are ignored: the pod has {count} containers, "
        f"and the limit is {MOST_CONTAINERS}"
    )


def within_container_limit(container: Container, rules: ContainerRules, cpus: CpuDemand) -> ContainerRules:
    """Hard rules stay beside the refusal, so that a container which runs already keeps what they give."""
    count = container_count(container.pod.info)
    if count <= MOST_CONTAINERS:
        return rules
    peers = tuple([x for x in rules.peers if not x.weight])
    spread = tuple([x for x in rules.spread if x.strength is not Strength.PREFERRED])
    if len(peers) < len(rules.peers) or len(spread) < len(rules.spread):
        rules = replace(rules, peers=peers, spread=spread, warnings=(warning_for(count), *rules.warnings))
    if rules.refusal or container.is_ephemeral or not own_hard_rule(rules, cpus):
        return rules
    return replace(rules, refusal=refusal_for(count))


def own_hard_rule(rules: ContainerRules, cpus: CpuDemand) -> str | None:
    """Return the name of an annotation that gives the container a hard rule. Policies do not count."""
    if cpus.preserved:
        return None
    listed: Iterable[PeerRule | CpuRule | SpreadRule] = chain(rules.peers, rules.cpus, rules.spread)
    if any(x.strength is not Strength.PREFERRED and x.annotation == _PLACEMENT for x in listed):
        return "placement"
    fields = {
        "within": rules.within,
        "wholeCores": rules.whole_cores,
        "own": rules.own,
        "distribute": rules.distribute,
        "threadsPerCore": rules.threads_per_core,
        "localMemory": rules.local_memory,
    }
    if any(value and name not in rules.policy_of for name, value in fields.items()):
        return "placement"
    preferences = {
        "require-isolated-cpus": cpus.isolation is Isolation.REQUIRE,
        "strict.topologyhints": rules.preferences.hints.strict,
    }
    return next((name for name, value in preferences.items() if value and name not in rules.policy_of), None)
