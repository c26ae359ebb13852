"""The advisory record: what cgroups do not show. Without it the agent infers, and carries on."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from typing import Any

import msgspec
import structlog

from agent.daemon.mode import Mode
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.jobs import Job, Jobs
from agent.daemon.system.state_directory import Store
from agent.daemon.system.workers import WorkQueue
from agent.engine.engine import Engine
from agent.engine.outcomes import Memo
from agent.text import describe_error
from cgroups.paths import locate
from topology.cpuset import parse_list
from topology.describe import from_description
from topology.machine import Machine

NAME = "record.json"
FORMAT = 1
_QUOTAS = "quotas"
"""The reconciler of this name has a field of its own in format 1."""
DEBOUNCE_SECONDS = 0.5
MOST_YIELDS = 10

log = structlog.get_logger()


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """Readers skip fields that they do not know. Only a change of meaning needs a new format number."""

    format: int
    machine: dict[str, Any] | None = None
    """Its description, so that zones keep their names."""
    node_labels: dict[str, str] = {}
    has_pinned: bool = False
    pinned: frozenset[str] | None = None
    """The containers that were here when the agent stopped placing. None stands for all."""
    memory_types: tuple[str, ...] = ()
    """The `memory.defaultTypes` under which the containers were placed."""
    containers: dict[str, Memo] = {}
    quotas: dict[str, tuple[int, int]] = {}
    """The limit and period that each lifted cgroup had, by its path."""
    originals: dict[str, dict[str, Any]] = {}
    """What each other reconciler must put back at a release, by its name."""

    def all_originals(self) -> dict[str, Mapping[str, object]]:
        return {**self.originals, _QUOTAS: self.quotas}

    def previous_machine(self) -> Machine | None:
        return from_description(self.machine) if self.machine else None


class _Header(msgspec.Struct):
    format: int


def snapshot(
    engine: Engine,
    mode: Mode,
    description: dict[str, Any],
    node_labels: dict[str, str],
    originals: Mapping[str, Mapping[str, Any]],
    inherited: Record | None,
) -> Record:
    """Give the last agent's record as `inherited` until Synchronize has told the engine of the containers."""
    if inherited:
        containers, memory_types = inherited.containers, inherited.memory_types
    else:
        containers, memory_types = engine.memos() if mode.places else {}, engine.settings.memory.default_types
    return Record(
        format=FORMAT,
        machine=description,
        node_labels=node_labels,
        has_pinned=mode.has_pinned,
        pinned=mode.pinned,
        memory_types=memory_types,
        containers=containers,
        quotas=dict(originals.get(_QUOTAS, {})),
        originals={name: deepcopy(dict(saved)) for name, saved in originals.items() if name != _QUOTAS},
    )


def load_record(store: Store) -> Record:
    try:
        data = store.read(NAME)
        if data is not None:
            return _decode(data)
    except (OSError, ValueError, RecursionError) as error:
        log.warning("ignoring the advisory record", file=NAME, cause=str(error))
    return Record(format=FORMAT)


def _decode(data: bytes) -> Record:
    number = msgspec.json.decode(data, type=_Header).format
    if number != FORMAT:
        raise ValueError(f"it has format {number}, and this version reads {FORMAT}")
    record = msgspec.json.decode(data, type=Record)
    record.previous_machine()
    for memo in record.containers.values():
        for text in (memo.exclusive, memo.parked, memo.span, *memo.grown_from):
            parse_list(text)
    for path, quota in record.quotas.items():
        locate(path)
        if min(quota) <= 0:
            raise ValueError(f"the quota of {path} is not positive")
    return record


class RecordWriter:
    """Writes the record off the loop, shortly after a change."""

    def __init__(self, store: Store, queue: WorkQueue, clock: Clock, snapshot: Callable[[], Record]) -> None:
        self.warning = ""
        self.must_yield: Callable[[], bool] = bool
        """Whether a start is waiting for cgroup writes, which a snapshot of a large node would delay."""
        self._yields = 0
        self._store = store
        self._jobs: Jobs[str] = Jobs(queue, clock, self._plan)
        self._snapshot = snapshot
        self._alarm = Alarm(clock, self._write)
        self._written: Record | None = None
        self._stale = False
        self._finished = False
        self._waiting: list[Callable[[], None]] = []

    def touch(self) -> None:
        if not self._stale:
            self._stale = True
            self._alarm.within(DEBOUNCE_SECONDS)

    def write_then(self, callback: Callable[[], None]) -> None:
        """Call back once the present state is on disk. While the record cannot be written, this waits."""
        self._waiting.append(callback)
        self._stale = True
        self._alarm.soon()

    def finish(self) -> None:
        """Write the state as it is now, and no later one."""
        last = self._snapshot()
        self._snapshot = lambda: last
        self._stale = self._finished = True
        self._alarm.soon()

    def is_idle(self) -> bool:
        return not self._stale and self._jobs.is_idle()

    def is_current(self) -> bool:
        return self.is_idle() and not self.warning

    def _write(self) -> None:
        if self._yields < MOST_YIELDS and not (self._waiting or self._finished) and self.must_yield():
            self._yields += 1
            self._alarm.within(DEBOUNCE_SECONDS / 10)
        else:
            self._jobs.request(NAME)

    def _plan(self, name: str) -> Job[None] | None:
        self._stale, self._yields = False, 0
        record = self._snapshot()
        waiting, self._waiting = self._waiting, []
        if record == self._written:
            self._done(record, waiting, None)
            return None
        work = partial(self._store.write, name, msgspec.json.encode(record))
        return Job(work, partial(self._done, record, waiting))

    def _done(self, record: Record, waiting: list[Callable[[], None]], error: Exception | None) -> None:
        if error is None:
            self._written, self.warning = record, ""
            if not self._finished:
                for callback in waiting:
                    callback()
            return
        self._waiting = waiting + self._waiting
        warning = f"the advisory record cannot be written ({describe_error(error)})"
        if warning != self.warning:
            log.warning(warning)
        self.warning = warning
