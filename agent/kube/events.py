"""The engine's notices as Events on their pods, merged and rate-limited."""

import asyncio
import hashlib
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import quote

from agent.engine.outcomes import Notice, NoticeKind
from agent.kube.api import Api, ApiError
from agent.kube.objects import Identity
from agent.kube.retry import RetryState
from agent.text import shortened

REASONS = {
    NoticeKind.PLACED: ("Normal", "Placed"),
    NoticeKind.REFUSED: ("Warning", "PlacementRefused"),
    NoticeKind.BAD_ANNOTATION: ("Warning", "BadAnnotation"),
    NoticeKind.UNMET: ("Warning", "RuleUnmet"),
    NoticeKind.CRAMPED: ("Warning", "FewerCPUsThanLimit"),
    NoticeKind.DEMOTED: ("Warning", "Demoted"),
    NoticeKind.FAULT: ("Warning", "PlacementFault"),
    NoticeKind.MOVED: ("Normal", "Moved"),
    NoticeKind.PREEMPTED: ("Normal", "MovedForPriority"),
    NoticeKind.PROMOTED: ("Normal", "Promoted"),
    NoticeKind.MEMORY: ("Normal", "MemoryNodesChanged"),
}
NODE_BURST, NODE_SECONDS = 25, 1.0
POD_BURST, POD_SECONDS = 10, 30.0
REPEAT_SECONDS = 60.0
MOST_PODS = 256
MOST_PER_POD = 12
_LONGEST_MESSAGE = 1000


class Bucket:
    """Allows a burst, then one in every interval."""

    __slots__ = ("_full_at", "_interval", "_slack")

    def __init__(self, burst: int, interval: float) -> None:
        self._interval = interval
        self._slack = (burst - 1) * interval
        self._full_at = float("-inf")

    def next_at(self, *, sparing: bool) -> float:
        """Return when the next Event may go. If `sparing`, half of the burst is left for other Events."""
        return self._full_at - (self._slack / 2 if sparing else self._slack)

    def take(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self._interval


@dataclass(slots=True)
class Series:
    """One thing that happened to one container, perhaps many times: one Event object."""

    notice: Notice
    message: str
    first_at: float
    last_at: float
    is_init: bool
    count: int = 1
    sent: int = 0
    next_at: float = float("-inf")

    @property
    def is_routine(self) -> bool:
        return self.notice.kind is NoticeKind.PLACED

    @property
    def is_owed(self) -> bool:
        return self.sent < self.count and not self.is_routine


class Turn(NamedTuple):
    due: float
    series: Series


class _PodEvents(NamedTuple):
    bucket: Bucket
    series: dict[tuple[str, NoticeKind, str], Series]
    """By container, kind and message."""


class Backlog:
    """Decides which Event may go next. Pods take turns, so a noisy one cannot silence the others.

    Routine Events go last, and are the first to be forgotten.
    """

    def __init__(self) -> None:
        self._node = Bucket(NODE_BURST, NODE_SECONDS)
        self._pods: OrderedDict[str, _PodEvents] = OrderedDict()
        self._waiting: dict[str, None] = {}

    def add(self, notice: Notice, *, is_init: bool = False) -> None:
        uid = notice.pod_uid
        if uid not in self._pods:
            self._pods[uid] = _PodEvents(Bucket(POD_BURST, POD_SECONDS), {})
        self._pods.move_to_end(uid)
        known = self._pods[uid].series
        message = _message(notice)
        key = (notice.name, notice.kind, message)
        if series := known.pop(key, None):
            series.count += 1
            series.last_at = notice.at
        else:
            series = Series(notice, message, notice.at, notice.at, is_init)
        known[key] = series
        if len(known) > MOST_PER_POD:
            del known[min(known, key=lambda each: known[each].is_owed)]
        self._waiting[uid] = None
        if len(self._pods) > MOST_PODS:
            spare = (
                each for each, (_, its) in self._pods.items() if not any(x.is_owed for x in its.values())
            )
            dropped = next(spare, next(iter(self._pods)))
            del self._pods[dropped]
            self._waiting.pop(dropped, None)

    def next(self, now: float) -> Turn | None:
        """Return the series whose turn comes first, and when. A time up to `now` means at once."""
        turns: list[Turn] = []
        for uid in list(self._waiting):
            bucket, known = self._pods[uid]
            unsent = [series for series in known.values() if series.sent < series.count]
            if not unsent:
                del self._waiting[uid]
            for series in sorted(unsent, key=lambda series: series.next_at):
                node_at = self._node.next_at(sparing=series.is_routine)
                due = max(series.next_at, bucket.next_at(sparing=series.is_routine), node_at)
                if due <= max(now, node_at) and not series.is_routine:
                    return Turn(due, series)
                turns.append(Turn(due, series))
        return min(turns, key=lambda turn: max(turn.due, now), default=None)

    def done(self, series: Series, count: int, now: float) -> None:
        series.sent = count
        series.next_at = now + REPEAT_SECONDS
        self._node.take(now)
        uid = series.notice.pod_uid
        if uid in self._waiting:
            self._pods[uid].bucket.take(now)
        self.end_turn(uid)

    def end_turn(self, uid: str) -> None:
        if uid in self._waiting:
            self._waiting[uid] = self._waiting.pop(uid)


class Recorder:
    def __init__(self, api: Api, node: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._api = api
        self._node = node
        self._clock = clock
        self._backlog = Backlog()
        self._added = asyncio.Event()
        self.retry = RetryState("write Events")

    def record(self, notice: Notice, *, is_init: bool = False) -> None:
        if notice.pod_uid:
            self._backlog.add(notice, is_init=is_init)
            self._added.set()

    async def run(self) -> None:
        while True:
            self._added.clear()
            now = self._clock()
            turn = self._backlog.next(now)
            if turn is not None and turn.due <= now:
                await self._deliver(turn.series)
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(None if turn is None else turn.due - now):
                    await self._added.wait()

    async def _deliver(self, series: Series) -> None:
        count = series.count
        try:
            await self._write(series)
            self.retry.succeeded()
        except Exception as error:
            if not _namespace_is_going(error):
                self.retry.note(error)
            if isinstance(error, ApiError) and error.passing:
                # The failure may be this namespace's alone, as with a broken webhook.
                self._backlog.end_turn(series.notice.pod_uid)
                await self.retry.back_off()
                return
        self._backlog.done(series, count, self._clock())

    async def _write(self, series: Series) -> None:
        event = _event(series, self._node)
        folder = f"/api/v1/namespaces/{quote(series.notice.namespace, safe='')}/events"
        path = f"{folder}/{quote(event['metadata']['name'], safe='')}"
        again = {"lastTimestamp": event["lastTimestamp"]}
        if series.sent:
            if not await self._done_unless(404, "PATCH", path, again | {"count": event["count"]}):
                await self._api.request("POST", folder, event)
        elif not await self._done_unless(409, "POST", folder, event):
            # The agent that ran before this one wrote it, and may have counted further.
            await self._api.request("PATCH", path, again)

    async def _done_unless(self, status: int, method: str, path: str, body: object) -> bool:
        try:
            await self._api.request(method, path, body)
        except ApiError as error:
            if error.status != status:
                raise
            return False
        return True


def _namespace_is_going(error: Exception) -> bool:
    return isinstance(error, ApiError) and (error.status == 404 or "being terminated" in str(error))


def _message(notice: Notice) -> str:
    move = f" (CPUs {notice.before} -> {notice.after})" if notice.before and notice.after else ""
    if notice.kind is NoticeKind.MEMORY or notice.before == notice.after:
        move = ""
    if notice.kind is NoticeKind.PLACED and notice.after:
        move = f" (CPUs {notice.after})"
    return shortened(f"{notice.name}: {notice.reason}{move}", _LONGEST_MESSAGE)


def _event(series: Series, node: str) -> dict[str, Any]:
    notice = series.notice
    kind, reason = REASONS[notice.kind]
    group = "initContainers" if series.is_init else "containers"
    # A name made from the content lets a restarted agent find the Event instead of repeating it.
    digest = hashlib.sha256(f"{notice.pod_uid} {reason} {series.message}".encode()).hexdigest()[:16]
    event = pod_event(
        Identity(notice.namespace, notice.pod, notice.pod_uid),
        name_suffix=digest,
        component="nearfar",
        kind=kind,
        reason=reason,
        message=series.message,
        at=series.first_at,
    )
    event["involvedObject"]["fieldPath"] = f"spec.{group}{{{notice.name}}}"
    event["source"]["host"] = event["reportingInstance"] = node
    return event | {"lastTimestamp": _timestamp(series.last_at), "count": series.count}


def pod_event(
    pod: Identity, *, name_suffix: str, component: str, kind: str, reason: str, message: str, at: float
) -> dict[str, Any]:
    """Return an Event object for something that happened to a pod once. `kind` is Normal or Warning."""
    return {
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"namespace": pod.namespace, "name": f"{pod.name[:200].rstrip('.-')}.{name_suffix}"},
        "involvedObject": {
            "apiVersion": "v1",
            "kind": "Pod",
            "namespace": pod.namespace,
            "name": pod.name,
            "uid": pod.uid,
        },
        "type": kind,
        "reason": reason,
        "message": shortened(message, _LONGEST_MESSAGE),
        "source": {"component": component},
        "reportingComponent": component,
        "firstTimestamp": _timestamp(at),
        "lastTimestamp": _timestamp(at),
        "count": 1,
    }


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
