"""What a plugin implements, and the values it answers with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from nri_proto.generated.nri_pb2 import Container, LinuxResources, PodSandbox


class Refusal(Exception):
    """Raised by `create_container` to fail the creation. The pod's owner sees the message."""


@dataclass(frozen=True, slots=True)
class Pinning:
    """A cpuset in the kernel's list syntax. An empty list leaves that part as it is."""

    cpus: str = ""
    mems: str = ""


Updates = Mapping[str, Pinning]
"""By container id. Each costs the runtime a process under a node-wide lock, so give only what changed."""


@dataclass(frozen=True, slots=True)
class Creation:
    """The answer to CreateContainer."""

    pinning: Pinning | None = None
    updates: Updates = field(default_factory=dict)
    """For other containers."""
    env: Mapping[str, str] = field(default_factory=dict)
    mounts: Mapping[str, str] = field(default_factory=dict)
    """Read-only bind mounts: the host's path by the container's. A missing source fails the start."""


@dataclass(frozen=True, slots=True)
class RuntimeInfo:
    name: str
    version: str
    nri_version: str = ""
    """Empty before NRI 0.12."""
    request_timeout: float = 2.0
    config: str = ""
    """The text of the plugin's file in /etc/nri/conf.d, if the runtime launched it."""
    is_calling: Callable[[], bool] = field(default=bool, compare=False, repr=False)
    """Whether a request waits to be served. Long work on the event loop can ask, and give way."""
    pid: int = field(default=0, compare=False)
    """The runtime's process; 0 if it is outside the plugin's pid namespace."""


class Plugin:
    """Override the events you need: those are the ones subscribed to, and each costs a round trip.

    Events come one at a time. Only a `Refusal` from `create_container` fails anything. If a handler
    raises something else or runs out of time, the runtime gets an empty answer and `faulted` is called.

    Containers can be changed only through return values. There is no way to send updates unasked.
    """

    async def synchronize(
        self, pods: Sequence[PodSandbox], containers: Sequence[Container]
    ) -> Updates | None:
        """Everything on the node, once per connection, before any event."""

    async def run_pod(self, pod: PodSandbox) -> None: ...

    async def stop_pod(self, pod: PodSandbox) -> None: ...

    async def remove_pod(self, pod: PodSandbox) -> None: ...

    async def create_container(self, pod: PodSandbox, container: Container) -> Creation | None: ...

    async def post_create_container(self, pod: PodSandbox, container: Container) -> None: ...

    async def start_container(self, pod: PodSandbox, container: Container) -> None:
        """The cgroup exists, and the workload begins once this returns."""

    async def post_start_container(self, pod: PodSandbox, container: Container) -> None: ...

    async def update_container(
        self, pod: PodSandbox, container: Container, requested: LinuxResources
    ) -> Updates | None:
        """`container` still holds the old resources. An update for it is laid over `requested`."""

    async def post_update_container(self, pod: PodSandbox, container: Container) -> None: ...

    async def stop_container(self, pod: PodSandbox, container: Container) -> Updates | None:
        """May come late, twice or for an unknown id, and `pod` may be blank."""

    async def remove_container(self, pod: PodSandbox, container: Container) -> None: ...

    def may_answer_first(self, method: str, container_id: str) -> bool:
        """Tell whether the runtime may get an empty answer now, before this event's handler runs.

        The handler is still the next to be called, and what it returns is dropped. The next event waits
        for it, so say yes only for one that will not wait for anything. For a pod's event the id is empty.
        """
        return False

    def connected(self, runtime: RuntimeInfo) -> None:
        """The runtime has configured the plugin. `synchronize` is next, though it may be long in coming."""

    def disconnected(self, reason: str) -> None:
        """Called once for each `connected`. Events are missed until the next `synchronize`."""

    def replied(self, method: str, seconds: float) -> None:
        """An answer has been written, so work done here does not delay it.

        `method` is NRI's name, such as CreateContainer or Synchronize (once, after the last part), and
        never StateChange. `seconds` run from reading the request to writing the answer.
        """

    def faulted(self, method: str, error: Exception) -> None:
        """A handler or hook raised or overran, and what it meant to answer was lost. Already logged."""
