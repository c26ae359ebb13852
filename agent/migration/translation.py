"""Our configuration for one of theirs, with what the operator must be told about it."""

import re
from dataclasses import dataclass, field
from typing import Any

from agent.migration.setting import Setting

_LONGEST_NAME = 56
"""It leaves room for a number."""


@dataclass(slots=True)
class Translation:
    config: dict[str, Any] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    differences: list[str] = field(default_factory=list)
    steps: list[str] = field(default_factory=list)

    def set(self, section: str, key: str, value: object) -> None:
        self.config.setdefault(section, {})[key] = value

    def drop(self, setting: Setting, why: str) -> None:
        if setting.take():
            self.dropped.append(f"{setting.place}: {why}")

    def differs(self, setting: Setting, how: str) -> None:
        self.differences.append(f"{setting.place}: {how}")

    def pin_memory(self, setting: Setting) -> None:
        """`setting` is the one by which the other program pinned memory."""
        self.set("memory", "pin", True)
        how = (
            "memory was pinned, so the result has memory.pin: true. That binds each container with a memory "
            "limit that does not float. Remove it for nearfar's safer default, where a full node spills over"
        )
        self.differs(setting, how)

    def add_policy(self, name: str, select: dict[str, Any], **fields: Any) -> None:
        """A policy that would give nothing is left out."""
        if given := {key: value for key, value in fields.items() if value}:
            policies = self.config.setdefault("policies", [])
            stem = re.sub(r"[^A-Za-z0-9]+", "-", name)[:_LONGEST_NAME].strip("-") or "policy"
            taken = {policy["name"] for policy in policies}
            names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
            policies.append({"name": next(x for x in names if x not in taken), "select": select, **given})
