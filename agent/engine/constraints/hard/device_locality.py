"""`strict.topologyhints`: the container is as near to its devices as it could be on an empty machine."""

from agent.engine.constraints.base import AllowedCpus, Constraint, Requirement
from agent.engine.nearness.devices import device_distance, leading_hints
from agent.engine.state.container import ContainerState
from agent.engine.state.state import State
from agent.engine.state.wording import some
from agent.engine.zones.layout import Layout
from agent.text import quoted
from topology.cpuset import CpuSet


class DeviceLocality(Constraint):
    name = source = "strict.topologyhints"

    def applies(self, layout: Layout, container: ContainerState) -> bool:
        spec = container.spec
        return container.rules.preferences.hints.strict and bool(spec.devices or spec.missing_devices)

    def why_impossible(self, state: State, container: ContainerState) -> str | None:
        if missing := container.spec.missing_devices:
            return f"{self.name}: this machine has no device {some([quoted(name) for name in missing])}"
        return None

    def restrict(self, state: State, container: ContainerState, allowed: AllowedCpus) -> None:
        if devices := device_distance(state.layout, container):
            names = some(list(dict.fromkeys(hint.name for hint in leading_hints(state.layout, container))))
            allowed.exclude(~devices.reach, f"are not local to {names}")
            allowed.requirements.append(Requirement(devices.is_met, f"have no room near enough to {names}"))

    def holds(self, state: State, container: ContainerState, cpus: CpuSet) -> bool:
        devices = device_distance(state.layout, container)
        return not container.spec.missing_devices and (devices is None or devices.is_met(cpus))
