"""Logs that never hold up the loop: a thread writes them, and a stalled reader only loses lines."""

import logging
import os
import select
import sys
import threading
import time
from collections import deque
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NoReturn

import structlog
from structlog.typing import EventDict, Processor

from agent.text import printable

MOST_WAITING = 10_000
GATHER_SECONDS = 0.02
"""A line waits this long, so that rendering it does not compete with the reply that caused it."""
BURST = 32
"""Lines. One decision can log thousands, and rendering them all at once would hold up the cgroup writes."""
BURST_GAP_SECONDS = 0.005


class LogWriter:
    def __init__(self, fd: int, as_json: bool) -> None:
        self._fd = fd
        self._render: Processor = (
            structlog.processors.JSONRenderer() if as_json else _TextRenderer(os.isatty(fd))
        )
        self._waiting: deque[EventDict] = deque()
        self._dropped = 0
        self._woken = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._run, name="logs", daemon=True)
        self._thread.start()

    def install(self, level: int) -> None:
        """Take over structlog, and the standard logging that libraries use."""
        structlog.configure(
            processors=[self._take],
            wrapper_class=structlog.make_filtering_bound_logger(level),
            cache_logger_on_first_use=True,
        )
        logging.basicConfig(handlers=[_Forwarder()], level=max(level, logging.WARNING), force=True)
        logging.captureWarnings(True)

    def put(self, level: str, event: EventDict) -> None:
        if len(self._waiting) >= MOST_WAITING:
            self._dropped += 1
            return
        if event.get("exc_info") is True:
            event["exc_info"] = sys.exc_info()
        self._waiting.append({"time": time.time(), "level": level, **event})
        if not self._woken.is_set():
            self._woken.set()

    def close(self, seconds: float = 1.0) -> None:
        self._closing = True
        self._woken.set()
        self._thread.join(seconds)

    def _take(self, _: Any, level: str, event: EventDict) -> NoReturn:
        self.put("error" if level == "exception" else level, event)
        raise structlog.DropEvent

    def _run(self) -> None:
        while not self._closing or self._waiting:
            self._woken.wait()
            time.sleep(GATHER_SECONDS)
            self._woken.clear()
            self._write_waiting()
            if dropped := self._dropped:
                self._dropped -= dropped
                self.put("warning", {"event": "the log's reader fell behind", "lines_lost": dropped})
            if self._closing:
                self._woken.set()

    def _write_waiting(self) -> None:
        written = 0
        while self._waiting:
            self._write(self._waiting.popleft())
            written += 1
            if written % BURST == 0 and not self._closing:
                time.sleep(BURST_GAP_SECONDS)

    def _write(self, event: EventDict) -> None:
        # Neither a value that cannot be shown nor a reader that has gone may end this thread.
        with suppress(Exception):
            event["time"] = datetime.fromtimestamp(event["time"], UTC).isoformat(timespec="milliseconds")
            line = self._render(None, "", structlog.processors.format_exc_info(None, "", event))
            data = f"{line!s}\n".encode(errors="backslashreplace")
            while data:
                try:
                    data = data[os.write(self._fd, data) :]
                except BlockingIOError:
                    select.select([], [self._fd], [])


class _TextRenderer:
    def __init__(self, colours: bool) -> None:
        self._console = structlog.dev.ConsoleRenderer(
            colors=colours and not os.environ.get("NO_COLOR"), sort_keys=False, timestamp_key="time"
        )

    def __call__(self, logger: Any, name: str, event: EventDict) -> str:
        traceback = event.pop("exception", "").split("\n")
        line = self._console(logger, name, {key: printable(str(value)) for key, value in event.items()})
        return "\n    ".join([line, *(printable(each) for each in traceback if each)])


class _Forwarder(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = min(record.levelno // 10 * 10, logging.CRITICAL)
        structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)
