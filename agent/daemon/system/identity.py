"""How the agent recognizes the container that it runs in."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class OwnContainer:
    pid: int = 0
    """The process to look for in each cgroup; 0 unless the agent is at the root of a cgroup namespace."""
    ids: frozenset[str] = frozenset()
    """The container ids in the agent's cgroup path. It sees that path if it has no cgroup namespace."""
    contained: bool = False
    """The agent runs in some container, so its paths may not be the host's."""


def find_own_container() -> OwnContainer:
    membership = ""
    with suppress(OSError):
        membership = Path("/proc/self/cgroup").read_text(errors="replace").strip()
    namespaced = membership in ("0::/", "0::/container")
    ids = frozenset(re.findall("[0-9a-f]{64}", membership))
    marked = any(map(os.path.exists, ("/.dockerenv", "/run/.containerenv")))
    in_pod = "KUBERNETES_SERVICE_HOST" in os.environ
    return OwnContainer(os.getpid() if namespaced else 0, ids, bool(namespaced or ids or marked or in_pod))
