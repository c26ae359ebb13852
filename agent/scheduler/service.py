"""Connects the extender's parts, and runs them."""

import asyncio
import gc
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

import structlog
from aiohttp import web

from agent.kube import node_placement
from agent.kube.access import Access
from agent.kube.api import Api
from agent.kube.objects import NOT_ENDED
from agent.kube.watch import Watch, by_name, by_namespace_and_name
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.descheduler import Descheduler
from agent.scheduler.descheduler.options import Descheduling
from agent.scheduler.extender import Extender
from agent.scheduler.metrics import Metrics
from agent.scheduler.pods import ClusterPod
from agent.scheduler.requeue import Requeuer
from agent.scheduler.server import Routes
from agent.scheduler.stores import ClaimStore, PlacementStore, PodStore
from agent.scheduler.view import MAY_BE_OLD, View
from agent.scheduler.waiting import WaitingPods

Address = tuple[str | None, int]

RESTART_SECONDS = 5.0
WATCH_RETRY_SECONDS = 2.0
COLLECTION_SECONDS = 3600.0
_UNFINISHED = {"fieldSelector": NOT_ENDED}

log = structlog.get_logger()


class ListenError(Exception):
    """The message names the option and the cause."""


@dataclass(frozen=True, slots=True)
class Options:
    access: Access
    listen: Address
    metrics_address: Address | None = None
    descheduling: Descheduling | None = None


class Service:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._api = api = Api(options.access)
        self.cluster = cluster = ClusterModel(time.monotonic)
        placements, claims = node_placement.KIND.folder, "/api/v1/persistentvolumeclaims"
        self._watches = {
            "pods": Watch(api, "pods", "/api/v1/pods", _UNFINISHED, PodStore(cluster), large=True),
            "nodeplacements": Watch(
                api, "NodePlacements", placements, {}, PlacementStore(cluster), key_of=by_name, large=True
            ),
        }
        # It only tells sooner where a pod goes, so no answer waits for it.
        self._claims = Watch(
            api,
            "PersistentVolumeClaims",
            claims,
            {},
            ClaimStore(cluster),
            key_of=by_namespace_and_name,
            large=True,
        )
        self._view = view = View(cluster.clock, self._watches.values())
        self._waiting = WaitingPods(cluster)
        self._metrics = Metrics(cluster, self._waiting)
        self._requeuer = Requeuer(api, cluster, self._waiting, view, self._metrics)
        extender = Extender(cluster, self._waiting, view)
        self._routes = Routes(extender, self._metrics, self._why_not_loaded, self._why_old)
        for resource, watch in (*self._watches.items(), ("persistentvolumeclaims", self._claims)):
            self._look_after(resource, watch)
        self._outdated = asyncio.Event()
        self.loaded = asyncio.Event()
        self.port = 0
        cluster.on_outdated = self._outdated.set
        cluster.on_change = self._node_changed
        cluster.offers.on_news = view.note_news
        cluster.on_pod = self._pod_changed

    async def run(self) -> None:
        """Run until cancelled."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._api.aclose)
            self.port = await self._listen(stack, "--listen", self._options.listen, with_verbs=True)
            log.info("the extender is listening", port=self.port)
            if address := self._options.metrics_address:
                port = await self._listen(stack, "--metrics-address", address, with_verbs=False)
                log.info("serving metrics and probes", port=port)
            async with asyncio.TaskGroup() as group:
                for watch in (*self._watches.values(), self._claims):
                    group.create_task(watch.run())
                group.create_task(_keep_running(self._load))
                await self.loaded.wait()
                for part in (self._requeuer.run, _collect_garbage):
                    group.create_task(_keep_running(part))
                if self._options.descheduling:
                    self._deschedule(self._options.descheduling, group)

    def _deschedule(self, options: Descheduling, group: asyncio.TaskGroup) -> None:
        """The scheduler's calls do not depend on the watch on Nodes, so neither does being ready."""
        descheduler = Descheduler(options, self._api, self.cluster, self._metrics.registry)
        nodes = Watch(self._api, "Nodes", "/api/v1/nodes", {}, descheduler.nodes, key_of=by_name, large=True)
        self._look_after("nodes", nodes)
        descheduler.is_informed = lambda: nodes.is_current and self._view.is_current
        group.create_task(nodes.run())
        group.create_task(_keep_running(descheduler.run))

    async def _listen(self, stack: AsyncExitStack, option: str, address: Address, *, with_verbs: bool) -> int:
        runner = web.AppRunner(self._routes.application(with_verbs=with_verbs), access_log=None)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        try:
            await web.TCPSite(runner, *address).start()
        except OSError as error:
            raise ListenError(f"{option}: {error.strerror or error}") from None
        return int(runner.addresses[0][1])

    async def _load(self) -> None:
        """Bring the nodes up to date between requests, so that a request seldom has to."""
        for watch in self._watches.values():
            await watch.listed.wait()
        cluster = self.cluster
        while True:
            self._outdated.clear()
            # Go through a copy: on a busy cluster, `outdated` is never empty.
            for node in list(cluster.outdated.values()):
                # Once calls are answered, a node with much to do must not keep the others waiting.
                while node.name in cluster.outdated:
                    cluster.refresh(node)
                    await asyncio.sleep(0)
                    if self.loaded.is_set():
                        break
            if not self.loaded.is_set():
                log.info("the extender is ready", nodes=len(cluster.nodes), pods=len(cluster.pods))
                self.loaded.set()
            if not cluster.outdated:
                await self._outdated.wait()

    def _why_not_loaded(self) -> str:
        if self.loaded.is_set():
            return ""
        warnings = filter(None, (watch.retry.warning for watch in self._watches.values()))
        return next(warnings, "the extender is still reading the cluster")

    def _why_old(self) -> str:
        warnings = filter(None, (watch.retry.warning for watch in self._watches.values()))
        return next(warnings, MAY_BE_OLD) if self._view.is_outdated else ""

    def _node_changed(self, name: str) -> None:
        self._waiting.node_changed(name)
        self._view.note_news()

    def _pod_changed(self, uid: str, pod: ClusterPod | None) -> None:
        self._view.note_news()
        if pod is None or pod.node or pod.is_deleted:
            self._waiting.remove(uid)

    def _look_after(self, resource: str, watch: Watch) -> None:
        watch.retry.longest_delay = WATCH_RETRY_SECONDS
        self._metrics.watch_failing.labels(resource).set_function(
            lambda: watch.tried.is_set() and not watch.is_current
        )


async def _keep_running(part: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await part()
        except Exception:
            log.exception("a fault was caught", during=part.__name__)
        await asyncio.sleep(RESTART_SECONDS)


async def _collect_garbage() -> None:
    """A full collection takes seconds on a large cluster, so none runs but this one."""
    while True:
        await asyncio.sleep(COLLECTION_SECONDS)
        gc.collect()
