"""What the resolver is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from agent.rules.model import HintPolicy, PodRules
from agent.workload.model import Container, DeviceHint


class DeviceNode(Protocol):
    """A device file of a container. NRI's own message has these fields."""

    @property
    def path(self) -> str: ...

    @property
    def type(self) -> str:
        """b for a block device, or c."""

    @property
    def major(self) -> int: ...

    @property
    def minor(self) -> int: ...


class Mount(Protocol):
    """A mount of a container. NRI's own message has these fields."""

    @property
    def source(self) -> str: ...

    @property
    def destination(self) -> str: ...

    @property
    def options(self) -> Sequence[str]: ...


@dataclass(slots=True)
class PodQuery:
    id: str
    """The sandbox's id."""
    namespace: str
    name: str
    netns: str = ""
    """The path of its network namespace; empty on the host's network."""


@dataclass(slots=True)
class Query:
    """Not frozen, only because freezing is slow."""

    id: str
    name: str
    pod: PodQuery
    policy: HintPolicy = field(default_factory=HintPolicy)
    near: tuple[str, ...] = ()
    """Its nearDevices."""
    devices: Sequence[DeviceNode] = ()
    mounts: Sequence[Mount] = ()
    pod_rules: PodRules | None = None
    """With these, the answer has the devices of its pod mates too."""


@dataclass(frozen=True, slots=True)
class Hints:
    devices: tuple[DeviceHint, ...] = ()
    warnings: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    """Named devices that do not exist."""
    of_mates: Mapping[str, tuple[DeviceHint, ...]] = field(default_factory=dict)

    def added_to(self, container: Container) -> Container:
        return replace(
            container,
            devices=self.devices,
            warnings=container.warnings + self.warnings,
            missing_devices=self.missing,
            mates_devices=self.of_mates,
        )


NO_HINTS = Hints()
