"""Finds the policies that one machine cannot serve, by trying small containers on it while it is empty."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from agent.config.model import Policy, Selection, Settings
from agent.demand.cpus import Isolation
from agent.demand.demand import demand_of
from agent.engine.engine import Engine
from agent.engine.outcomes import Refused
from agent.rules.compile import compile_pod
from agent.rules.policy import policy_source
from agent.workload.build import build_container, build_pod
from agent.workload.model import Container, PodInfo, Qos, Resources
from topology.machine import Machine

MISFIT = "refuses every container that it is for on this machine"
_TRIED_FIELDS = (
    "nodeName",
    "nodeSelector",
    "nodeAffinity",
    "within",
    "own",
    "distribute",
    "distributeOver",
    "wholeCores",
    "threadsPerCore",
)
"""The other fields depend on the container's size or on other containers, or never refuse."""
_TRIED_PREFERENCES = ("require-isolated-cpus", "prefer-isolated-cpus", "prefer-reserved-cpus", "cpu.preserve")
_SIZES = (1, 2, 4, 8)
"""In CPUs. A core has at most 8 threads."""


class Misfit(NamedTuple):
    """A policy that refuses every container that it is for, on one machine."""

    policy: Policy
    cause: str
    exclusive_only: bool
    """It spares the containers that are due no exclusive CPUs."""

    @property
    def message(self) -> str:
        return f"{policy_source(self.policy.name)} {MISFIT}: {self.cause}"

    def would_refuse(self, containers: Iterable[Container], empty: Engine) -> bool:
        """Whether it refuses every container, or one of these. `empty` has the settings with the policy."""
        if self.policy.select == Selection() and not self.exclusive_only:
            return True
        # A later policy, or the pod itself, may replace the field that is at fault.
        return any(
            self.policy.name in demand_of(container, empty.settings).rules.policy_of.values()
            and _refusal(empty, container)
            for container in containers
        )


def misfits(settings: Settings, machine: Machine) -> list[Misfit]:
    alike: dict[bytes, list[Policy]] = {}
    for policy in settings.policies:
        if tried := _tried_part(policy):
            alike.setdefault(msgspec.json.encode(tried), []).append(policy)
    if not alike:
        return []
    engine = Engine(machine, _for_trials(settings, [group[0] for group in alike.values()]))
    found = []
    for position, group in enumerate(alike.values()):
        if outcome := _try(engine, str(position)):
            # The misfit's own message names its policy.
            source = policy_source(group[0].name)
            cause = outcome[0].removesuffix(f"; it has rules from {source}").replace(f"{source}: ", "")
            found += [Misfit(policy, cause, outcome[1]) for policy in group]
    return found


def _tried_part(policy: Policy) -> dict[str, Any]:
    """Return nothing if the policy has no rule that depends on the machine alone."""
    fields = {**policy.placement, **(policy.placement.get("affinity") or {})}
    placement = {name: fields[name] for name in _TRIED_FIELDS if name in fields}
    preferences = {name: x for name, x in policy.preferences.items() if name in _TRIED_PREFERENCES}
    if not placement and "require-isolated-cpus" not in preferences:
        return {}
    return {"placement": placement, "preferences": preferences}


def _for_trials(settings: Settings, policies: Iterable[Policy]) -> Settings:
    """Each policy selects the pod that is named after its position. A pod may tolerate any taint."""
    return Settings(
        reserved=settings.reserved,
        zones=tuple(replace(zone, taints=()) for zone in settings.zones),
        policies=tuple(
            Policy(name=policy.name, select=Selection(pod=str(position)), **_tried_part(policy))
            for position, policy in enumerate(policies)
        ),
    )


def _try(engine: Engine, pod: str) -> tuple[str, bool] | None:
    """Return why the pod is refused at every size, and whether it would start on shared CPUs."""
    causes = []
    for cpus in _SIZES:
        if not (cause := _refusal(engine, _container(pod, Qos.GUARANTEED, cpus * 1000))):
            return None
        causes.append(cause)
    spared = not _refusal(engine, _container(pod, Qos.BURSTABLE, 1))
    demand = demand_of(_container(pod, Qos.GUARANTEED, 1000), engine.settings)
    if spared and not (demand.rules.exclusive_only or demand.isolation is Isolation.REQUIRE):
        # Such as a policy for the reserved CPUs, which only shared containers can have.
        return None
    return causes[0], spared


def _container(pod: str, qos: Qos, request: int) -> Container:
    owner = build_pod("default", pod, pod, qos=qos, rules=compile_pod({}), labels={}, info=PodInfo())
    resources = Resources(cpu_request=request, cpu_limit=request)
    return build_container(owner, "container", resources, runtime_id=f"{pod}-{request}")


def _refusal(engine: Engine, container: Container) -> str:
    try:
        engine.create(container, 0.0)
    except Refused as refusal:
        return str(refusal)
    finally:
        engine.remove_pod(container.pod.id, container.pod.uid)
    return ""
