"""Whether the agent changes containers, and how."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

_PLACING_MODES = ("cgroup", "runtime")


class Stage(StrEnum):
    PLACING = "placing"
    RELEASING = "releasing"
    RELEASED = "released"


@dataclass(frozen=True, slots=True)
class Mode:
    configured: str
    """The `apply` setting."""
    unwritable_reason: str = ""
    """Why cpusets cannot be written on this node."""
    kubelet_conflict: str = ""
    """Why the kubelet would overwrite them."""
    stage: Stage = Stage.PLACING
    """How far `nearfar release` has come. `apply: release` leaves it at PLACING, so the agent observes."""
    has_pinned: bool = False
    """Some agent has changed containers here since the node booted, and no release has undone that."""
    config_fault: str = ""
    """Why the agent has had no usable configuration since it started. Then `configured` is observe."""
    pinned: frozenset[str] | None = None
    """The containers that were here when the agent stopped placing. None stands for all."""

    @property
    def apply(self) -> str:
        if self.configured not in _PLACING_MODES:
            return self.configured
        if self.kubelet_conflict:
            return "observe"
        return "runtime" if self.unwritable_reason else self.configured

    @property
    def reason(self) -> str:
        """Why `apply` is not what was configured; empty if it is."""
        if self.apply == self.configured:
            return self.config_fault
        return self.kubelet_conflict or self.unwritable_reason

    @property
    def places(self) -> bool:
        return self.stage is Stage.PLACING and self.apply in _PLACING_MODES

    @property
    def unpins(self) -> bool:
        """An agent that has only observed must not undo what somebody else has pinned."""
        if self.kubelet_conflict or self.stage is Stage.RELEASED:
            return False
        if self.stage is Stage.RELEASING:
            return self.has_pinned or self.configured in _PLACING_MODES
        return self.has_pinned and self.configured == "release"

    def may_have_pinned(self, container_id: str) -> bool:
        return self.pinned is None or container_id in self.pinned

    def with_containers(self, ids: Iterable[str]) -> "Mode":
        """Return the mode once these containers have been under it."""
        if self.places:
            return replace(self, has_pinned=True, pinned=None)
        return replace(self, pinned=frozenset(ids)) if self.has_pinned and self.pinned is None else self

    @property
    def changes_containers(self) -> bool:
        return self.places or self.unpins

    @property
    def writes_cgroups(self) -> bool:
        return not self.unwritable_reason and self.configured != "runtime"
