"""What a container asks for and is not allowed, whatever the machine."""

from collections.abc import Iterator

from agent.config.model import Settings
from agent.demand.cpus import MILLI, CpuDemand
from agent.demand.trust import in_namespaces, may_use
from agent.rules.model import ContainerRules
from agent.rules.policy import policy_source
from agent.text import quoted

_PEER_FIELDS = frozenset(("podAffinity", "podAntiAffinity", "affinity", "anti-affinity"))


def denied_requests(
    namespace: str, rules: ContainerRules, cpus: CpuDemand, trusted: bool, settings: Settings
) -> Iterator[str]:
    wanted = rules.preferences
    if not trusted and (wanted.preserve_cpus or wanted.reserved or wanted.priority is not None):
        yield from _needing_trust(namespace, rules, settings)
    too_small = not cpus.exclusive and 0 < cpus.shared < MILLI
    if wanted.exclusive and too_small and "exclusive" not in rules.policy_of:
        yield "exclusive has no effect: it requests less than one CPU"
    if rules.policy_of and rules.peers and not (trusted or rules.only_policies):
        for name in sorted(_PEER_FIELDS.intersection(rules.policy_of)):
            source = policy_source(rules.policy_of[name])
            yield f"{name} of {source} is not trusted, because the pod adds rules"


def _needing_trust(namespace: str, rules: ContainerRules, settings: Settings) -> Iterator[str]:
    wanted = rules.preferences
    is_reserved_anyway = in_namespaces(namespace, settings.reserved_pool_namespaces)
    requests = (
        ("cpu.preserve", wanted.preserve_cpus),
        ("prefer-reserved-cpus", wanted.reserved and not is_reserved_anyway),
        ("nearfar/priority", wanted.priority is not None),
    )
    for name, asked in requests:
        if asked and not may_use(name.removeprefix("nearfar/"), rules, trusted=False):
            yield f"{name} is ignored: the namespace {quoted(namespace)} is not in trustedNamespaces"
