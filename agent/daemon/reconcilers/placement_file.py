"""The file in which a container reads its own CPUs and memory nodes."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.retry import describe_error
from agent.daemon.system.clock import Alarm, Clock
from agent.daemon.system.state_directory import draft_of, replace_file
from agent.daemon.system.workers import WorkQueue
from agent.engine.outcomes import Assignment
from nri_proto.generated import nri_pb2 as nri
from topology.cpuset import CpuSet, format_list

FOLDER = "placements"
MOUNT_POINT = "/.nearfar"
FILE = "placement"
DEBOUNCE_SECONDS = 0.25
RETRY_SECONDS = 5.0
ORPHAN_SECONDS = 600.0
"""A creation that was answered just before a reconnect may be missing from Synchronize, and still start."""
_SAFE_ID = re.compile(r"\w[\w.-]{0,127}", re.ASCII)

log = structlog.get_logger()


class PlacementFileReconciler:
    """Keeps a folder for each container. The folder is mounted, so that the file can be replaced whole."""

    def __init__(self, folder: Path | None, queue: WorkQueue, clock: Clock) -> None:
        self.host_folder: PurePosixPath | None = None
        """Where the runtime sees the folder. While that is unknown nothing is mounted: starts would fail."""
        self.everything = Assignment(0, 0)
        self.isolated: CpuSet = 0
        self._folder = folder
        self._queue = queue
        self._alarm = Alarm(clock, self._write)
        self._served: set[str] = set()
        self._stale: dict[str, TrackedContainer] = {}
        self._writing = False
        self._warned = False

    def locate(self, own_mounts: Iterable[nri.Mount] | None) -> None:
        """Give the mounts of the agent's own container, or None if it runs on the host."""
        folder = self._folder
        if folder is None or own_mounts is None:
            self.host_folder = PurePosixPath(folder) if folder else None
            return
        covering = [mount for mount in own_mounts if folder.is_relative_to(mount.destination)]
        mount = max(covering, key=lambda mount: len(mount.destination), default=None)
        if mount and mount.source.startswith("/"):
            self.host_folder = PurePosixPath(mount.source, folder.relative_to(mount.destination))

    def is_seen_by(self, pid: int) -> bool:
        """Tell whether that process finds the folder at the same path, as on a node in a container."""
        with suppress(OSError):
            if self._folder and pid:
                return self._folder.parent.samefile(f"/proc/{pid}/root{self._folder.parent}")
        return False

    def mount_for(self, container: TrackedContainer) -> dict[str, str]:
        """Return the mount to add to a new container. Its source must exist first, so this makes it."""
        if not (self._folder and self.host_folder and _SAFE_ID.fullmatch(container.id)):
            return {}
        try:
            _make_folder(f"{self._folder}/{container.id}")
        except OSError as error:
            self._warn(error)
            return {}
        self._served.add(container.id)
        self._queue.submit(
            partial(self._write_all, {container.id: self._text(container)}), self._first_written
        )
        return {MOUNT_POINT: f"{self.host_folder}/{container.id}"}

    def note(self, container: TrackedContainer) -> None:
        if container.id in self._served:
            if not self._stale:
                self._alarm.within(DEBOUNCE_SECONDS)
            self._stale[container.id] = container

    def forget(self, container: TrackedContainer, ended: bool) -> None:
        self._stale.pop(container.id, None)
        if container.id in self._served:
            self._served.remove(container.id)
            if ended:
                self._queue.submit(partial(_remove, Path(f"{self._folder}/{container.id}")), lambda _: None)

    def close(self) -> None:
        self._served.clear()

    def tidy(self, containers: Mapping[str, TrackedContainer]) -> None:
        """Take over the folders that an earlier agent made, and delete those of containers long gone."""
        if self._folder:
            self._queue.submit(
                partial(_tidy, self._folder, set(containers)), partial(self._tidied, containers)
            )

    def _tidied(self, containers: Mapping[str, TrackedContainer], kept: list[str] | Exception) -> None:
        for key in () if isinstance(kept, Exception) else kept:
            if key in containers and key not in self._served:
                self._served.add(key)
                self.note(containers[key])

    def _text(self, container: TrackedContainer) -> str:
        desired = container.desired
        cpus = desired.cpus or container.cpus.held & (self.everything.cpus or 0)
        sets = {
            "CPUS": cpus,
            "EXCLUSIVE_CPUS": cpus & desired.exclusive,
            "SHARED_CPUS": cpus & ~desired.exclusive,
            "ISOLATED_CPUS": cpus & self.isolated,
            "MEMS": desired.mems or container.mems.held & (self.everything.mems or 0),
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

    def _first_written(self, error: Exception | None) -> None:
        if error:
            self._warn(error)

    def _written(self, batch: Mapping[str, TrackedContainer], error: Exception | None) -> None:
        self._writing = False
        if error:
            self._warn(error)
            self._stale.update({key: container for key, container in batch.items() if key in self._served})
            self._alarm.within(RETRY_SECONDS)

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            self._warned = True
            log.warning(
                "placement files cannot be written", folder=str(self._folder), cause=describe_error(error)
            )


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
