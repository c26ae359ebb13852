"""From NRI's methods and payloads to a plugin's handlers, and back. No sockets and no deadlines."""

from collections.abc import Awaitable, Callable
from typing import Any

from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Creation, Pinning, Plugin, RuntimeInfo, Updates

EVENTS = {
    api.RUN_POD_SANDBOX: ("RunPodSandbox", "run_pod"),
    api.STOP_POD_SANDBOX: ("StopPodSandbox", "stop_pod"),
    api.REMOVE_POD_SANDBOX: ("RemovePodSandbox", "remove_pod"),
    api.CREATE_CONTAINER: ("CreateContainer", "create_container"),
    api.POST_CREATE_CONTAINER: ("PostCreateContainer", "post_create_container"),
    api.START_CONTAINER: ("StartContainer", "start_container"),
    api.POST_START_CONTAINER: ("PostStartContainer", "post_start_container"),
    api.UPDATE_CONTAINER: ("UpdateContainer", "update_container"),
    api.POST_UPDATE_CONTAINER: ("PostUpdateContainer", "post_update_container"),
    api.STOP_CONTAINER: ("StopContainer", "stop_container"),
    api.REMOVE_CONTAINER: ("RemoveContainer", "remove_container"),
}
"""NRI's method and our handler, by event. Subscribing to a later event disconnects NRI before 0.10."""

_HANDLERS = dict(EVENTS.values())
_POD_EVENTS = frozenset({"RunPodSandbox", "StopPodSandbox", "RemovePodSandbox"})
# The answer to each of the others holds something back, or changes it.
_NEED_NO_ANSWER = frozenset(_HANDLERS) - {"CreateContainer", "StartContainer", "UpdateContainer"}
# We do not subscribe to these, but an error in answer to one would fail the runtime's operation.
_IGNORED = frozenset({"UpdatePodSandbox", "PostUpdatePodSandbox", "ValidateContainerAdjustment", "Shutdown"})
METHODS = frozenset({"Configure", "Synchronize", "StateChange", *_HANDLERS, *_IGNORED})
_READ_ONLY = ("rbind", "rprivate", "ro")
_MORE = api.SynchronizeResponse(more=True).SerializeToString()


def event_mask(plugin: Plugin) -> int:
    """The events whose handlers `plugin` overrides."""
    mask = sum(
        1 << (event - 1)
        for event, (_, handler) in EVENTS.items()
        if getattr(type(plugin), handler) is not getattr(Plugin, handler)
    )
    return mask or 1 << (api.REMOVE_POD_SANDBOX - 1)  # 0 would mean every event


class Dispatcher:
    """Serves one connection's calls, one at a time. Whatever a handler raises passes through."""

    def __init__(self, plugin: Plugin) -> None:
        self._plugin = plugin
        self._pods: list[api.PodSandbox] = []
        self._containers: list[api.Container] = []
        self.runtime: RuntimeInfo | None = None
        """Set by Configure."""
        self.event: str | None = None
        """The method for which the latest call reached a handler, if it did."""

    async def call(self, method: str, payload: bytes, time_left: float | None = None) -> bytes:
        """The payload of the answer to one of METHODS."""
        self.event = None
        if method in _HANDLERS:
            self.event = method
            return await self._event(method, api.EventRequest.FromString(payload))
        if method == "StateChange":
            change = api.StateChangeEvent.FromString(payload)
            if change.event in EVENTS:
                self.event = EVENTS[change.event][0]
                await self._notify(self.event, change.pod, change.container)
        elif method == "Synchronize":
            return await self._synchronize(api.SynchronizeRequest.FromString(payload))
        elif method == "Configure":
            self.runtime = _runtime_info(api.ConfigureRequest.FromString(payload), time_left)
            return api.ConfigureResponse(events=event_mask(self._plugin)).SerializeToString()
        return b""

    def may_answer_first(self, method: str, payload: bytes) -> bool:
        """Whether the plugin lets this call have an empty answer before its handler runs."""
        if method == "StateChange":
            change = api.StateChangeEvent.FromString(payload)
            name, _ = EVENTS.get(change.event, ("", ""))
            return name in _NEED_NO_ANSWER and self._plugin.may_answer_first(name, change.container.id)
        if method not in _NEED_NO_ANSWER:
            return False
        return self._plugin.may_answer_first(method, api.EventRequest.FromString(payload).container.id)

    async def _event(self, method: str, request: api.EventRequest) -> bytes:
        pod, container = request.pod, request.container
        if method == "CreateContainer":
            return _encode_creation(container.id, await self._plugin.create_container(pod, container))
        if method == "UpdateContainer":
            return _encode_updates(await self._plugin.update_container(pod, container, request.resources))
        if method == "StopContainer":
            return _encode_updates(await self._plugin.stop_container(pod, container))
        await self._notify(method, pod, container)
        return b""

    def _notify(self, method: str, pod: api.PodSandbox, container: api.Container) -> Awaitable[object]:
        handler: Callable[..., Awaitable[object]] = getattr(self._plugin, _HANDLERS[method])
        return handler(pod) if method in _POD_EVENTS else handler(pod, container)

    async def _synchronize(self, part: api.SynchronizeRequest) -> bytes:
        self._pods += part.pods
        self._containers += part.containers
        if part.more:
            return _MORE
        self.event = "Synchronize"
        pods, containers = self._pods, self._containers
        self._pods, self._containers = [], []
        return _encode_updates(await self._plugin.synchronize(pods, containers))


def _runtime_info(request: api.ConfigureRequest, time_left: float | None) -> RuntimeInfo:
    # NRI before 0.7 does not state its timeout, but gives each call that much time.
    timeout = request.request_timeout / 1000 if request.request_timeout > 0 else time_left or 2.0
    name, version = request.runtime_name, request.runtime_version
    return RuntimeInfo(name, version, request.nri_version, timeout, request.config)


def _encode_creation(container_id: str, creation: Creation | None) -> bytes:
    if creation is None:
        return b""
    response = api.CreateContainerResponse()
    if creation.pinning is not None:
        _pin(response.adjust.linux.resources.cpu, creation.pinning)
    for key, value in creation.env.items():
        response.adjust.env.add(key=key, value=value)
    for destination, source in creation.mounts.items():
        response.adjust.mounts.add(destination=destination, type="bind", source=source, options=_READ_ONLY)
    for other, pinning in creation.updates.items():
        if other != container_id:  # an update for the newcomer itself would fail its creation
            _add_update(response.update, other, pinning)
    return response.SerializeToString()


def _encode_updates(updates: Updates | None) -> bytes:
    if not updates:
        return b""
    response = api.UpdatesResponse()
    for container_id, pinning in updates.items():
        _add_update(response.update, container_id, pinning)
    return response.SerializeToString()


def _add_update(updates: Any, container_id: str, pinning: Pinning) -> None:
    # Without ignore_failure, another plugin's update of a neighbour would fail this container's operation.
    update = updates.add(container_id=container_id, ignore_failure=True)
    _pin(update.linux.resources.cpu, pinning)


def _pin(cpu: api.LinuxCPU, pinning: Pinning) -> None:
    cpu.cpus = pinning.cpus
    cpu.mems = pinning.mems
