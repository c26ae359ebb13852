"""What kind of CPUs a container is due, from its QoS class, request and preferences."""

from enum import Enum

from msgspec import Struct

from agent.config.model import Settings
from agent.demand.trust import in_namespaces, may_use
from agent.rules.model import ContainerRules, Preferences
from agent.workload.model import Container
from topology.machine import Level

MILLI = 1000


class Isolation(Enum):
    AVOID = "avoid"
    PREFER = "prefer"
    REQUIRE = "require"


class CpuDemand(Struct, frozen=True):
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


def cpus_due(container: Container, rules: ContainerRules, trusted: bool, settings: Settings) -> CpuDemand:
    wanted, request = rules.preferences, container.resources.cpu_request
    if wanted.preserve_cpus and may_use("cpu.preserve", rules, trusted):
        return CpuDemand(shared=request, preserved=True)
    if _runs_on_reserved_cpus(container, rules, trusted, settings):
        return CpuDemand(shared=request, reserved=True)
    if not _gets_exclusive_cpus(container, wanted, settings):
        return CpuDemand(shared=request)

    whole, fraction = divmod(request, MILLI)
    limit = container.resources.cpu_limit
    # With `cpuCFSQuota: false` a Guaranteed container shows no limit either.
    mixed = bool(fraction) or limit > request or not (limit or container.is_guaranteed)
    if rules.own not in (None, Level.CORE):
        # Shared CPUs would take it into zones with other containers.
        whole, fraction, mixed = whole + bool(fraction), 0, False
    return CpuDemand(whole, fraction, _isolation(wanted, whole, fraction, settings), mixed=mixed)


def _runs_on_reserved_cpus(
    container: Container, rules: ContainerRules, trusted: bool, settings: Settings
) -> bool:
    wanted = rules.preferences
    if wanted.reserved and may_use("prefer-reserved-cpus", rules, trusted):
        return True
    opts_out = wanted.reserved is False or (wanted.exclusive and container.resources.cpu_request >= MILLI)
    return not opts_out and in_namespaces(container.pod.namespace, settings.reserved_pool_namespaces)


def _gets_exclusive_cpus(container: Container, wanted: Preferences, settings: Settings) -> bool:
    whole, fraction = divmod(container.resources.cpu_request, MILLI)
    if not whole or wanted.exclusive is not None:
        return bool(whole and wanted.exclusive)
    if not container.is_guaranteed:
        return False
    if wanted.shared is not None:
        return not wanted.shared
    return not (settings.prefer_shared_cpus or (whole > 1 and fraction))


def _isolation(wanted: Preferences, whole: int, fraction: int, settings: Settings) -> Isolation:
    if wanted.require_isolated:
        return Isolation.REQUIRE
    # The kernel does not balance load across isolated CPUs, so several are granted only when asked for.
    by_default = settings.prefer_isolated_cpus and (whole == 1 or (fraction > 0 and not wanted.exclusive))
    prefers_isolated = by_default if wanted.isolated is None else wanted.isolated
    return Isolation.PREFER if prefers_isolated else Isolation.AVOID
