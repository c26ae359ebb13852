"""Keeps a group of the node's files as wanted, in passes on a worker thread, and their originals on disk."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
import structlog

from agent.daemon.reconcilers.base import Services
from agent.daemon.system.clock import Alarm
from agent.daemon.system.jobs import Job, Jobs
from agent.daemon.system.workers import WorkQueue
from agent.text import describe_error

Result = TypeVar("Result")

log = structlog.get_logger()


class _Saved(msgspec.Struct):
    boot: str = ""
    values: dict[str, str] = {}


class Originals:
    """What one pass knows of the values that must be put back. It belongs to that pass's thread."""

    def __init__(self, values: Mapping[str, str], on_disk: Mapping[str, str]) -> None:
        self.values = dict(values)
        self.on_disk = dict(on_disk)
        self.waits = False
        """Some write must wait for the record, so another pass follows."""

    def keep(self, key: str, value: str) -> bool:
        """Note an original, unless one is known. Tell whether it is on disk, and so may be overwritten."""
        saved = self.on_disk.get(key) == self.values.setdefault(key, value)
        self.waits |= not saved
        return saved

    def forget(self, key: str) -> None:
        self.values.pop(key, None)
        self.on_disk.pop(key, None)


class Pass(NamedTuple, Generic[Result]):
    work: Callable[[Originals], Result]
    """It blocks. If it raises OSError, its changes to the originals count, and it is tried again."""
    done: Callable[[Result], None]


class Passes:
    """At most one pass runs at a time. Changes that come meanwhile lead to one more."""

    def __init__(
        self, name: str, services: Services, queue: WorkQueue, plan: Callable[[], Pass[Any] | None]
    ) -> None:
        """`plan` returns the next pass, or None if there is nothing to do."""
        self.originals: Mapping[str, str] = {}
        self.warning = ""
        """Why the last pass failed; empty if it did not."""
        self._on_disk: Mapping[str, str] = {}
        self._being_saved: Mapping[str, str] = {}
        """Those that have not changed since the save was asked for, so the record is sure to have them."""
        self._boot = ""
        self._boot_checked = False
        self._services = services
        self._plan = plan
        self._name = name
        self._jobs: Jobs[str] = Jobs(queue, services.clock, self._next_job)
        self._alarm = Alarm(services.clock, self._advance)
        self._due = self._changing = self._saving = self._closed = False

    def restore(self, saved: Mapping[str, object]) -> None:
        record = msgspec.convert(saved, _Saved)
        self._boot, self.originals, self._on_disk = record.boot, record.values, record.values

    def amend(self, change: Callable[[Originals], None]) -> None:
        """Add what is known of this boot from elsewhere than the record. Call it before the first pass."""
        originals = Originals(self.originals, self._on_disk)
        self._check_boot(originals)
        change(originals)
        self.originals, self._on_disk = originals.values, originals.on_disk

    def save(self) -> Mapping[str, object]:
        return {"boot": self._boot, "values": self.originals} if self.originals else {}

    def changed(self) -> None:
        self._due = True
        self._alarm.soon()

    def check(self) -> None:
        """Make a pass that nothing waits for."""
        if not (self._due or self._jobs.is_busy(self._name)):
            self._jobs.request(self._name)

    def is_idle(self) -> bool:
        return not (self._due or self._changing or self._saving)

    def is_working(self) -> bool:
        """Whether the files will soon be as wanted. A start does not wait for passes that fail."""
        return not (self.is_idle() or self.warning)

    def close(self) -> None:
        self._closed = True

    def _advance(self) -> None:
        if self._due and not self._jobs.is_pausing(self._name):
            self._jobs.request(self._name)

    def _next_job(self, _: str) -> Job[Any] | None:
        was_due, self._due = self._due, False
        planned = None if self._closed else self._plan()
        if planned is None:
            self.warning = ""
            if was_due:
                self._services.progressed()
            return None
        self._changing = was_due
        originals = Originals(self.originals, self._on_disk)
        return Job(partial(self._work, planned, originals), partial(self._done, planned, originals))

    def _work(self, planned: Pass[Result], originals: Originals) -> Result:
        self._check_boot(originals)
        return planned.work(originals)

    def _check_boot(self, originals: Originals) -> None:
        if not self._boot_checked:
            boot = self._services.host.boot_id()
            if boot != self._boot:
                # A reboot has put everything back.
                originals.values, originals.on_disk = {}, {}
            self._boot, self._boot_checked = boot, True

    def _done(self, planned: Pass[Result], originals: Originals, result: Result | Exception) -> None:
        self._changing = False
        self._note_outcome(result if isinstance(result, Exception) else None)
        self._on_disk = _unchanged(self._on_disk, originals.values)
        self._being_saved = _unchanged(self._being_saved, originals.values)
        if originals.values != self.originals:
            self.originals = originals.values
            self._services.save_soon()
        if originals.waits and not self._saving:
            self._saving, self._being_saved = True, self.originals
            self._services.save_then(self._saved)
        if isinstance(result, Exception):
            self._due = True
        else:
            planned.done(result)
        self._services.progressed()
        if isinstance(result, Exception) and not isinstance(result, OSError):
            raise result

    def _note_outcome(self, error: Exception | None) -> None:
        if error is None:
            if self.warning:
                log.info("write succeeded on retry", file=self._name)
            self.warning = ""
            return
        if not self.warning:
            log.warning("write failed", file=self._name, cause=describe_error(error))
        self.warning = f"{self._name} could not be written ({describe_error(error)}); trying again"
        self._services.metrics.count_write_failures()

    def _saved(self) -> None:
        self._saving, self._on_disk, self._being_saved = False, self._being_saved, {}
        self.changed()


def _unchanged(earlier: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in earlier.items() if now.get(key) == value}
