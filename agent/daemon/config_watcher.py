"""Follows the configuration file and the node's labels. A bad file never stops the agent."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

import structlog

from agent.config.load import ConfigError, Configuration, read_configuration
from agent.config.model import Settings
from agent.daemon.system.faults import bounded
from agent.daemon.system.workers import WorkQueue, run_on
from agent.dry_run.policies import Misfit, misfits
from agent.engine.engine import Engine
from agent.engine.profiles import Extensions
from agent.extensions import load_extensions
from agent.status.metrics import Metrics
from agent.workload.model import Container
from nri_proto.watchdog import interrupt_after
from topology.machine import Machine

POLL_SECONDS = 2.0
SETTLE_SECONDS = 0.1
"""A file that is being rewritten in place is empty for a moment, and that would mean the defaults."""

_FALLBACK = "apply: observe"
_NO_CONFIGURATION = "its configuration is not valid"

log = structlog.get_logger()


class ConfigWatcher:
    def __init__(self, path: Path | None, metrics: Metrics) -> None:
        """Raise ConfigError only if the file cannot be used, and cannot be followed until it is corrected."""
        self.on_change: Callable[[Settings, Extensions, str], None] = lambda settings, extensions, fault: None
        self.machine: Callable[[], Machine | None] = lambda: None
        self.containers: Callable[[], Iterable[Container]] = tuple
        self.fault = ""
        """Why there has been no usable configuration so far; empty once there is one."""
        self._seen = _contents(path) if path else None
        self._followed = path if self._seen is not None else None
        self._metrics = metrics
        self._labels: Mapping[str, str] = {}
        self._warnings: dict[str, str] = {}
        self._tried: tuple[Settings, Machine, list[Misfit]] | None = None
        try:
            self._configuration = read_configuration(path) if path else Configuration("", "the defaults")
            self.settings, self.extensions = self._resolve(self._configuration)
        except ConfigError as error:
            if not self._followed:
                raise
            self._configuration, self.fault = Configuration(_FALLBACK, "the fallback"), _NO_CONFIGURATION
            self.settings, self.extensions = self._resolve(self._configuration)
            self._reject("file", error)

    def warnings(self) -> list[str]:
        return [*self._warnings.values(), *(misfit.message for misfit in self._misfits())]

    def is_rejected(self) -> bool:
        return bool(self._warnings)

    def set_labels(self, labels: Mapping[str, str]) -> None:
        before, self._labels = self._labels, labels
        if labels != before and self._configuration.has_overrides:
            self._adopt("labels", self._configuration)

    def use_text(self, text: str) -> None:
        """Take what the runtime found for a plugin that it launched. An exit would go unnoticed there."""
        try:
            configuration = Configuration(text, "the plugin's file in the runtime's conf.d")
            self._resolve(configuration)
        except ConfigError as error:
            self._adopt("file", Configuration(_FALLBACK, "the fallback"), _NO_CONFIGURATION)
            self._reject("file", error)
        else:
            self._adopt("file", configuration)

    async def follow(self, queue: WorkQueue) -> None:
        while self._followed:
            await asyncio.sleep(POLL_SECONDS)
            await self.catch_up(queue)

    async def catch_up(self, queue: WorkQueue) -> None:
        """Compare contents, since a ConfigMap changes by swapping a link higher up the path."""
        if path := self._followed:
            contents = await run_on(queue, partial(_contents, path))
            if contents != self._seen:
                await asyncio.sleep(SETTLE_SECONDS)
                await self._reload(queue, path, contents)

    async def _reload(self, queue: WorkQueue, path: Path, expected: bytes | None) -> None:
        outcome: Configuration | Exception
        try:
            outcome = await run_on(queue, partial(read_configuration, path))
        except Exception as error:
            outcome = error
        if await run_on(queue, partial(_contents, path)) != expected:
            return
        self._seen = expected
        if isinstance(outcome, Configuration):
            self._adopt("file", outcome, is_edit=not self.fault)
        else:
            self._reject("file", outcome)

    def _misfits(self) -> list[Misfit]:
        """Return the policies in force that this machine cannot serve."""
        if (machine := self.machine()) is None:
            return []
        if not (self._tried and self._tried[0] is self.settings and self._tried[1] is machine):
            self._tried = self.settings, machine, misfits(self.settings, machine)
        return self._tried[2]

    def _check_edit(self, configuration: Configuration, settings: Settings, extensions: Extensions) -> None:
        """Raise ConfigError if the edit would refuse this node's workloads.

        Any other misfit is only a warning: one file serves machines of many kinds, and CPUs go offline.
        """
        if (machine := self.machine()) is None:
            return
        known = {each.policy.name: each.policy.select for each in self._misfits()}
        found = misfits(settings, machine)
        if new := [each for each in found if known.get(each.policy.name) != each.policy.select]:
            empty = Engine(machine, settings, bounded(extensions, interrupt_after))
            if misfit := next((each for each in new if each.would_refuse(self.containers(), empty)), None):
                line = configuration.line_of_policy(misfit.policy.name, self._labels)
                advice = "If it is for other nodes, put it under overrides"
                raise ConfigError(f"{configuration.name}, line {line}: {misfit.message}. {advice}")
        self._tried = settings, machine, found

    def _resolve(self, configuration: Configuration) -> tuple[Settings, Extensions]:
        settings = configuration.for_node(self._labels)
        return settings, load_extensions(settings)

    def _adopt(
        self, cause: str, configuration: Configuration, fault: str = "", *, is_edit: bool = False
    ) -> None:
        try:
            settings, extensions = self._resolve(configuration)
            if (settings, fault) != (self.settings, self.fault):
                if is_edit:
                    self._check_edit(configuration, settings, extensions)
                self.on_change(settings, extensions, fault)
                log.info("the configuration has changed")
        except Exception as error:
            self._reject(cause, error)
            return
        self._configuration, self.settings, self.extensions = configuration, settings, extensions
        self.fault = fault
        self._warnings.pop(cause, None)
        self._warnings.pop("labels", None)

    def _reject(self, cause: str, error: Exception) -> None:
        outcome = "so the agent only observes" if self.fault else "so the last good one stays"
        self._warnings[cause] = f"the configuration was rejected, {outcome}: {error}"
        self._metrics.count_bad_reload()
        log.error(self._warnings[cause], exc_info=None if isinstance(error, ConfigError) else error)


def _contents(path: Path) -> bytes | None:
    """None if it is unreadable, or a pipe, which can be read only once."""
    try:
        return path.read_bytes() if path.is_file() else None
    except OSError:
        return None
