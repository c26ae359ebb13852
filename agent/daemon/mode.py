"""Whether the agent changes containers, and how."""

from dataclasses import dataclass
from enum import StrEnum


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
    has_pinned: bool = False
    """Some agent has changed containers here since the node booted."""
    config_fault: str = ""
    """Why the agent has had no usable configuration since it started. Then `configured` is observe."""

    @property
    def apply(self) -> str:
        if self.kubelet_conflict or self.configured == "observe":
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
        return self.stage is Stage.PLACING and self.apply != "observe"

    @property
    def unpins(self) -> bool:
        """An agent that has only ever observed must not undo what somebody else has pinned."""
        ours = self.has_pinned or self.configured != "observe"
        return self.stage is Stage.RELEASING and ours and not self.kubelet_conflict

    @property
    def changes_containers(self) -> bool:
        return self.places or self.unpins

    @property
    def writes_cgroups(self) -> bool:
        return not self.unwritable_reason and self.configured != "runtime"
