"""Looks at the stranded pods in turn, and evicts one at a time."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from math import inf

import msgspec
import structlog
from prometheus_client import CollectorRegistry

from agent.documents.node import DocumentError
from agent.kube.api import Api, ApiError
from agent.kube.objects import LightPod
from agent.kube.retry import RetryState
from agent.scheduler.cluster import ClusterModel
from agent.scheduler.descheduler.bounds import Bounds
from agent.scheduler.descheduler.calls import Calls
from agent.scheduler.descheduler.known_pods import controller_in, replicas_of
from agent.scheduler.descheduler.ledger import Entry, Ledger, Overtaken
from agent.scheduler.descheduler.metrics import Metrics
from agent.scheduler.descheduler.nodes import NodeStore
from agent.scheduler.descheduler.options import Descheduling
from agent.scheduler.descheduler.pace import Pace
from agent.scheduler.descheduler.search import Replacement, Search
from agent.scheduler.descheduler.spared import age_of, why_spared
from agent.scheduler.descheduler.stranded import State, Stays, Stranded, StrandedPods
from agent.scheduler.node_fit.pods import read_requirements
from agent.scheduler.pods import ClusterPod, read_pod

LOOK_SECONDS = 1.0
PAUSE_SECONDS = 0.1
"""Between two pods. It limits the requests."""
FIRST_DELAY, LONGEST_DELAY = 5.0, 120.0
"""Until a pod that stays is looked at again."""
TIDY_SECONDS = 600.0

log = structlog.get_logger()


class Descheduler:
    def __init__(
        self,
        options: Descheduling,
        api: Api,
        cluster: ClusterModel,
        registry: CollectorRegistry,
        wall: Callable[[], float] = time.time,
    ) -> None:
        self.nodes = NodeStore()
        self.is_informed: Callable[[], bool] = lambda: True
        """Whether all the watches work."""
        self._options = options
        self._cluster = cluster
        self._wall = wall
        self._pace = pace = Pace()
        self._calls = Calls(api)
        self._stranded = StrandedPods(cluster, pace)
        self._ledger = Ledger(api, options.lease)
        self._bounds = Bounds(options, cluster, pace, wall)
        self._search = Search(cluster, self.nodes, self._calls, pace)
        self._metrics = Metrics(registry)
        self._retry, self._event_retry = RetryState("deschedule"), RetryState("write Events")
        self._metrics.failing.set_function(lambda: self._retry.warning is not None)
        self._next_eviction = self._next_tidying = -inf

    async def run(self) -> None:
        log.info("descheduling is on", after=self._options.after, dry_run=self._options.dry_run)
        while True:
            try:
                await self.look()
            except ApiError as error:
                self._retry.note(error)
                await self._retry.back_off()
            await asyncio.sleep(LOOK_SECONDS)

    async def look(self) -> None:
        """Evict at most one pod. Raises ApiError if the ledger cannot be used."""
        try:
            if self.is_informed():
                await self._stranded.update()
                with suppress(Overtaken):
                    await self._act()
            else:
                self._stranded.clear()
        finally:
            self._metrics.show(self._stranded)

    async def _act(self) -> None:
        now, ledger, bounds = self._cluster.clock(), self._ledger, self._bounds
        due = self._stranded.due(self._options.after) if now >= self._next_eviction else []
        # A replacement must be seen when it is bound. Later its owner may have scaled down.
        is_active = due or self._retry.warning or bounds.awaits_replacement(ledger.entries)
        if not is_active and now < self._next_tidying:
            return
        await ledger.read()
        await bounds.update(ledger.entries, self._stranded.troubled_owners)
        if bounds.entries != ledger.entries and not self._options.dry_run:
            await ledger.write(bounds.entries)
        self._next_tidying = now + TIDY_SECONDS
        if not bounds.must_wait:
            await self._evict_one_of(due)
        self._retry.succeeded()

    async def _evict_one_of(self, due: list[Stranded]) -> None:
        counts = Counter(x.owner for x in self._stranded)
        for stranded in due:
            if await self._consider(stranded, counts[stranded.owner]):
                self._next_eviction = self._cluster.clock() + self._options.interval
                return
            await asyncio.sleep(PAUSE_SECONDS)

    async def _consider(self, stranded: Stranded, of_its_owner: int) -> bool:
        """Say whether the pod may have been evicted, or would have been."""
        try:
            entry = await self._plan(stranded, of_its_owner)
            # The server's dry run asks the budgets, so that a pod which they hold costs no write.
            await self._calls.evict(stranded.pod, dry_run=True)
        except (Stays, ApiError, DocumentError, msgspec.DecodeError) as error:
            self._postpone(stranded, error)
            return False
        if not (self.is_informed() and self._stranded.is_still(stranded)):
            return False
        if self._options.dry_run:
            self._conclude(stranded, State.DRY_RUN, "would evict a stranded pod", entry)
            return True
        return await self._evict(stranded, entry)

    async def _plan(self, stranded: Stranded, of_its_owner: int) -> Entry:
        """Raises Stays, and whatever reading the pod does."""
        pod, body = stranded.pod, await self._calls.get(stranded.pod)
        given, requirements = msgspec.json.decode(body, type=LightPod), read_requirements(body)
        if why := why_spared(given, requirements, age_of(body, self._wall())):
            raise Stays(State.SPARED, why)
        owner = controller_in(pod.namespace, given.metadata.owner_references)
        if owner is None or owner != stranded.owner or given.metadata.uid != pod.uid:
            stranded.owner = owner
            raise Stays(State.WAITING, "it has just changed")
        retries = self._bounds.retries_of(owner, of_its_owner)
        new = Replacement(_unbound(given), requirements, await self._calls.volumes(pod, requirements.claims))
        node = await self._search.node_for(stranded, new, self._bounds.promised_nodes)
        replicas = await replicas_of(owner, self._cluster, self._pace)
        if replicas.unbound:
            raise Stays(State.NO_NODE, "another pod of its owner is waiting for a node")
        return Entry(round(self._wall(), 3), pod.uid, node, replicas.bound, of_its_owner, retries)

    async def _evict(self, stranded: Stranded, entry: Entry) -> bool:
        before = self._bounds.entries
        await self._ledger.write(before | {str(stranded.owner): entry})
        try:
            await self._calls.evict(stranded.pod, dry_run=False)
        except ApiError as error:
            self._postpone(stranded, error)
            # After any other failure the pod may be gone, so the eviction counts.
            if 400 <= error.status < 500:
                await self._ledger.write(before)
            return True
        self._conclude(stranded, State.EVICTED, "evicted a stranded pod", entry)
        seconds = self._cluster.clock() - stranded.since
        message = f"Evicted after {seconds:.0f} s, since {entry.promised} would take it. {stranded.words}"
        try:
            await self._calls.write_event(stranded.pod, message)
            self._event_retry.clear()
        except ApiError as error:
            self._event_retry.note(error)
        return True

    def _conclude(self, stranded: Stranded, state: State, event: str, entry: Entry) -> None:
        stranded.state, stranded.next_try = state, inf
        self._metrics.count(state)
        log.info(event, pod=stranded.pod.path, problem=stranded.words, fits_on=entry.promised)

    def _postpone(self, stranded: Stranded, error: Exception) -> None:
        state, why = _state_after(error), error.cause if isinstance(error, DocumentError) else str(error)
        is_news = state is not stranded.state or not stranded.delay
        if is_news:
            write = log.warning if state in (State.FAILED, State.GIVEN_UP) else log.info
            write("a stranded pod stays", pod=stranded.pod.path, why=why, problem=stranded.words)
        stranded.delay = FIRST_DELAY if is_news else min(2 * stranded.delay, LONGEST_DELAY)
        asked_for = min(error.retry_after, LONGEST_DELAY) if isinstance(error, ApiError) else 0
        stranded.state, stranded.next_try = state, self._cluster.clock() + max(stranded.delay, asked_for)
        self._metrics.count(state)


def _state_after(error: Exception) -> State:
    if isinstance(error, Stays):
        return error.state
    return State.BUDGET if isinstance(error, ApiError) and error.status == 429 else State.FAILED


def _unbound(pod: LightPod) -> ClusterPod:
    """Without its status, the containers that have finished here are still to run."""
    spec = pod.spec.copy()
    spec.pop("nodeName", None)
    return read_pod(LightPod(pod.metadata, spec))
