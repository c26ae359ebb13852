"""Passes the engine's notices on to the log, the metrics and other listeners."""

import logging
from collections.abc import Callable, Sequence

import structlog

from agent.engine.outcomes import Notice, NoticeKind
from agent.status.metrics import Metrics

_LEVELS = {
    NoticeKind.REFUSED: logging.WARNING,
    NoticeKind.BAD_ANNOTATION: logging.WARNING,
    NoticeKind.UNMET: logging.WARNING,
    NoticeKind.CRAMPED: logging.WARNING,
    NoticeKind.DEMOTED: logging.WARNING,
    NoticeKind.FAULT: logging.ERROR,
}

log = structlog.get_logger()


class NoticePublisher:
    def __init__(self, metrics: Metrics) -> None:
        self.listeners: list[Callable[[Sequence[Notice]], None]] = []
        self._metrics = metrics

    def publish(self, notices: Sequence[Notice], applied: bool) -> None:
        for notice in notices:
            self._metrics.count_notice(notice)
            facts = {"reason": notice.reason, "before": notice.before, "after": notice.after}
            facts |= {"strategy": notice.strategy, "note": "" if applied else "not applied"}
            log.log(
                _LEVELS.get(notice.kind, logging.INFO),
                notice.kind.value,
                container=f"{notice.namespace}/{notice.pod}/{notice.name}",
                **{name: value for name, value in facts.items() if value},
            )
        for listener in self.listeners:
            listener(notices)
