"""The extender's HTTP routes."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
import structlog
from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from agent.documents.node import DocumentError
from agent.kube.objects import LightPod
from agent.rules.annotation_keys import is_ours
from agent.scheduler.extender import Extender
from agent.scheduler.metrics import Metrics
from agent.scheduler.protocol import FilterReply, NodesRequest, PreemptRequest
from agent.text import shortened

_MOST_REQUEST_BYTES = 128 << 20
"""Without `nodeCacheCapable`, a request holds every Node object."""
_Request = TypeVar("_Request", NodesRequest, PreemptRequest)
_Handler = Callable[[web.Request], Awaitable[web.Response]]

log = structlog.get_logger()


class Routes:
    def __init__(
        self,
        extender: Extender,
        metrics: Metrics,
        why_not_loaded: Callable[[], str],
        why_old: Callable[[], str],
    ) -> None:
        self._extender = extender
        self._metrics = metrics
        self._why_not_loaded = why_not_loaded
        self._why_old = why_old

    def application(self, *, with_verbs: bool) -> web.Application:
        application = web.Application(client_max_size=_MOST_REQUEST_BYTES)
        application.router.add_get("/healthz", self._healthz)
        application.router.add_get("/readyz", self._readyz)
        application.router.add_get("/metrics", self._scrape)
        if with_verbs:
            add, extender = application.router.add_post, self._extender
            add(
                "/filter", self._verb("filter", NodesRequest, extender.filter, lambda x: x.passing(x.names()))
            )
            add("/prioritize", self._verb("prioritize", NodesRequest, extender.prioritize, lambda _: []))
            add(
                "/preempt",
                self._verb("preempt", PreemptRequest, extender.preempt, PreemptRequest.as_if_not_asked),
            )
        return application

    def _verb(
        self,
        name: str,
        kind: type[_Request],
        answer: Callable[[_Request], Awaitable[object]],
        stand_aside: Callable[[_Request], object],
    ) -> _Handler:
        """`stand_aside` gives the answer that leaves the scheduler's own choice as it is."""
        decode = msgspec.json.Decoder(kind).decode

        async def respond(request: _Request) -> web.Response:
            if _belongs_to_its_node(request.pod):
                return _json(stand_aside(request))
            if cause := self._why_not_loaded():
                return self._failure(name, 503, cause)
            try:
                return _json(await answer(request))
            except DocumentError as error:
                if not request.pod.metadata.resource_version:
                    return self._failure(name, 400, f"the pod cannot be read: {error.cause}")
                # The API server has accepted it, so the fault is ours.
                log.warning("a pod cannot be read", cause=shortened(error.cause, 300))
            except Exception:
                log.exception("a fault was caught", during=name)
            self._metrics.errors.labels(name).inc()
            return _json(stand_aside(request))

        async def handle(request: web.Request) -> web.Response:
            body = await request.read()
            with self._metrics.seconds.labels(name).time():
                try:
                    return await respond(decode(body))
                except msgspec.DecodeError as error:
                    return self._failure(name, 400, f"the request cannot be read: {error}")

        return handle

    def _failure(self, verb: str, status: int, cause: str) -> web.Response:
        self._metrics.errors.labels(verb).inc()
        # The scheduler shows a filter's Error in the pod's Event, but of a failed request only the status.
        status = 200 if verb == "filter" and status >= 500 else status
        return _json(FilterReply(error=f"nearfar: {shortened(cause, 300)}"), status)

    async def _healthz(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, _: web.Request) -> web.Response:
        cause = self._why_not_loaded() or self._why_old()
        return web.Response(text=f"{cause or 'ok'}\n", status=503 if cause else 200)

    async def _scrape(self, _: web.Request) -> web.Response:
        body = generate_latest(self._metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


def _belongs_to_its_node(pod: LightPod) -> bool:
    """A DaemonSet's pod has no other node to go to, and it may be the agent's or the extender's."""
    is_daemon = any(x.get("kind") == "DaemonSet" for x in pod.metadata.owner_references)
    return is_daemon and not any(map(is_ours, pod.metadata.annotations))


def _json(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type="application/json")
