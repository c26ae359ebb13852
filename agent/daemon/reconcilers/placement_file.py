"""The file in which a container reads its own CPUs and memory nodes."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import Change, NodeConfig, Reconciler, Services
from agent.daemon.system.clock import Alarm
from agent.daemon.system.state_directory import draft_of, replace_file
from agent.text import describe_error
from nri_proto.generated import nri_pb2 as nri
from topology.cpuset import format_list

FOLDER = "placements"
MOUNT_POINT = "/.nearfar"
FILE = "placement"
DEBOUNCE_SECONDS = 0.25
RETRY_SECONDS = 5.0
ORPHAN_SECONDS = 600.0
"""A creation that was answered just before a reconnect may be missing from Synchronize, and still start."""
_SAFE_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

log = structlog.get_logger()


class PlacementFileReconciler(Reconciler):
    """Keeps a folder for each container. The folder is mounted, so that the file can be replaced whole."""

    name = "placement_file"
    subject = "a placement file"

    def __init__(self, services: Services) -> None:
        super().__init__(services)
        self._folder = services.state_folder / FOLDER if services.state_folder else None
        self._host_folder: PurePosixPath | None = None
        """Where the runtime sees the folder. While that is unknown nothing is mounted: starts would fail."""
        self._registry = services.registry
        self._queue = services.queues.files
        self._alarm = Alarm(services.clock, self._write)
        self._with_file: set[str] = set()
        self._stale: dict[str, TrackedContainer] = {}
        self._writing = False
        self._warned = False

    def configure(self, config: NodeConfig) -> None:
        self._config = config

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        if container.gone:
            self._forget(container, change is Change.ENDED)
        elif change in (Change.SHARED_CPUS, Change.DESIRED, Change.REFRESHED):
            self._mark_stale(container)

    def synchronized(self) -> None:
        self.tidy()

    def tidy(self) -> None:
        """Take over the folders that an earlier agent made, and delete those of containers long gone."""
        if self._folder:
            self._queue.submit(partial(_tidy, self._folder, set(self._registry.containers)), self._tidied)

    def close(self) -> None:
        self._with_file.clear()

    def locate(self, own: nri.Container | None, contained: bool, runtime_pid: int) -> None:
        """Find the folder's path on the host. `own` is the agent's container, if the runtime lists it."""
        if (folder := self._folder) and own is not None:
            covering = [mount for mount in own.mounts if folder.is_relative_to(mount.destination)]
            mount = max(covering, key=lambda mount: len(mount.destination), default=None)
            if mount and mount.source.startswith("/"):
                self._host_folder = PurePosixPath(mount.source, folder.relative_to(mount.destination))
        elif folder and (not contained or _is_seen_by(runtime_pid, folder.parent)):
            self._host_folder = PurePosixPath(folder)
        if self._host_folder is None and self._config.settings.placement_file != "none":
            log.info("containers get no placement file: the host's path of the agent's folder is unknown")

    def mount_for(self, container: TrackedContainer) -> dict[str, str]:
        """Return the mount to add to a new container. Its source must exist first, so this makes it."""
        if not (self._host_folder and self._gets_file(container) and _SAFE_ID.fullmatch(container.id)):
            return {}
        try:
            _make_folder(f"{self._folder}/{container.id}")
        except OSError as error:
            self._warn(error)
            return {}
        self._with_file.add(container.id)
        text = self._text(container)
        self._queue.submit(
            partial(self._write_all, {container.id: text}), partial(self._first_written, container, text)
        )
        return {MOUNT_POINT: f"{self._host_folder}/{container.id}"}

    def _gets_file(self, container: TrackedContainer) -> bool:
        scope = self._config.settings.placement_file
        wanted = scope == "all" or (scope == "guaranteed" and self._registry.may_hold_cpus(container))
        return wanted and self._config.mode.places and not self._registry.pod_of(container).sandboxed

    def _mark_stale(self, container: TrackedContainer) -> None:
        if container.id in self._with_file:
            if not self._stale:
                self._alarm.within(DEBOUNCE_SECONDS)
            self._stale[container.id] = container

    def _forget(self, container: TrackedContainer, ended: bool) -> None:
        self._stale.pop(container.id, None)
        if container.id in self._with_file:
            self._with_file.remove(container.id)
            if ended:
                self._queue.submit(partial(_remove, Path(f"{self._folder}/{container.id}")), lambda _: None)

    def _tidied(self, kept: list[str] | Exception) -> None:
        containers = self._registry.containers
        for key in () if isinstance(kept, Exception) else kept:
            if key in containers and key not in self._with_file:
                self._with_file.add(key)
                self._mark_stale(containers[key])

    def _text(self, container: TrackedContainer) -> str:
        desired = container.desired
        cpus = desired.cpus or container.cpus.held & self._config.machine.cpus
        sets = {
            "CPUS": cpus,
            "EXCLUSIVE_CPUS": cpus & desired.exclusive,
            "SHARED_CPUS": cpus & ~desired.exclusive,
            "ISOLATED_CPUS": cpus & self._config.machine.isolated,
            "MEMS": desired.mems or container.mems.held & self._config.memory_nodes,
        }
        return "".join(f"{name}={format_list(value)}\n" for name, value in sets.items())

    def _write(self) -> None:
        if self._writing:
            self._alarm.within(DEBOUNCE_SECONDS)
        elif self._stale:
            batch, self._stale, self._writing = self._stale, {}, True
            texts = {key: self._text(container) for key, container in batch.items()}
            self._queue.submit(partial(self._write_all, texts), partial(self._written, batch))

    def _write_all(self, texts: Mapping[str, str]) -> None:
        for key, text in texts.items():
            with suppress(FileNotFoundError):
                replace_file(Path(f"{self._folder}/{key}/{FILE}"), text.encode(), 0o644)

    def _first_written(self, container: TrackedContainer, text: str, error: Exception | None) -> None:
        if error:
            self._warn(error)
        # If it stalled, it may have replaced a newer text.
        if error or text != self._text(container):
            self._mark_stale(container)

    def _written(self, batch: Mapping[str, TrackedContainer], error: Exception | None) -> None:
        self._writing = False
        if error:
            self._warn(error)
            self._stale.update({key: container for key, container in batch.items() if key in self._with_file})
            self._alarm.within(RETRY_SECONDS)

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "placement files cannot be written", folder=str(self._folder), cause=describe_error(error)
            )


def _is_seen_by(pid: int, folder: Path) -> bool:
    """Tell whether that process finds the folder at the same path, as on a node in a container."""
    with suppress(OSError):
        return bool(pid) and folder.samefile(f"/proc/{pid}/root{folder}")
    return False


def _make_folder(path: str) -> None:
    """Any user in the container must be able to read it, whatever the agent's umask."""
    try:
        os.mkdir(path)
    except FileNotFoundError:
        _make_folder(os.path.dirname(path))
        os.mkdir(path)
    except FileExistsError:
        pass
    os.chmod(path, 0o755)


def _tidy(folder: Path, wanted: set[str]) -> list[str]:
    kept = []
    for path in folder.iterdir():
        if path.name in wanted:
            kept.append(path.name)
            continue
        with suppress(OSError):
            if not path.is_symlink() and path.stat().st_mtime < time.time() - ORPHAN_SECONDS:
                _remove(path)
    return kept


def _remove(folder: Path) -> None:
    """Delete only what the agent makes: the status socket may be in a folder that others use too."""
    for file in (folder / FILE, draft_of(folder / FILE)):
        file.unlink(missing_ok=True)
    folder.rmdir()
