"""What kind of CPUs a container should get, from its QoS class, request and preferences."""

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache

from agent.config.model import Settings
from agent.rules.glob import glob_matches
from agent.rules.model import ContainerRules
from agent.workload.model import Container
from topology.machine import Level

MILLI = 1000


class Isolation(Enum):
    AVOID = "avoid"
    PREFER = "prefer"
    REQUIRE = "require"


@dataclass(frozen=True, slots=True)
class Demand:
    exclusive: int = 0
    """Whole CPUs."""
    shared: int = 0
    """Thousandths of a CPU, beside any exclusive ones."""
    isolation: Isolation = Isolation.AVOID
    reserved: bool = False
    preserved: bool = False
    mixed: bool = False
    """It runs on shared CPUs beside its exclusive ones: for a fraction of its request, or to burst."""
    deferred: bool = False
    """It is due exclusive CPUs from its next start."""

    @property
    def total(self) -> int:
        return self.exclusive * MILLI + self.shared


@lru_cache(maxsize=256)
def in_namespaces(namespace: str, globs: tuple[str, ...]) -> bool:
    return any(glob_matches(pattern, namespace) for pattern in globs)


def demand_of(container: Container, rules: ContainerRules, trusted: bool, settings: Settings) -> Demand:
    wanted, request = rules.preferences, container.resources.cpu_request
    if wanted.preserve_cpus and (trusted or "cpu.preserve" in rules.policy_of):
        return Demand(shared=request, preserved=True)
    if wanted.reserved and (trusted or "prefer-reserved-cpus" in rules.policy_of):
        return Demand(shared=request, reserved=True)
    in_pool = in_namespaces(container.pod.namespace, settings.reserved_pool_namespaces)
    if in_pool and wanted.reserved is not False and not (wanted.exclusive and request >= MILLI):
        return Demand(shared=request, reserved=True)

    whole, fraction = divmod(request, MILLI)
    if not whole or wanted.exclusive is False:
        return Demand(shared=request)
    if not wanted.exclusive:
        prefers_shared = settings.prefer_shared_cpus if wanted.shared is None else wanted.shared
        if (
            not container.is_guaranteed
            or prefers_shared
            or (whole > 1 and fraction and wanted.shared is None)
        ):
            return Demand(shared=request)

    limit = container.resources.cpu_limit
    # With `cpuCFSQuota: false` a Guaranteed container shows no limit either.
    mixed = bool(fraction) or limit > request or not (limit or container.is_guaranteed)
    if rules.own not in (None, Level.CORE):
        # Shared CPUs would take it into zones with strangers.
        whole, fraction, mixed = whole + bool(fraction), 0, False
    if wanted.require_isolated:
        return Demand(whole, fraction, Isolation.REQUIRE, mixed=mixed)
    # The kernel does not balance load across isolated CPUs, so several are granted only when asked for.
    by_default = settings.prefer_isolated_cpus and (whole == 1 or (fraction > 0 and not wanted.exclusive))
    prefers_isolated = by_default if wanted.isolated is None else wanted.isolated
    return Demand(whole, fraction, Isolation.PREFER if prefers_isolated else Isolation.AVOID, mixed=mixed)
