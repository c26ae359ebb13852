"""The file in which a container reads its own CPUs and memory nodes."""

import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

import structlog

from agent.daemon.containers.container import TrackedContainer
from agent.daemon.reconcilers.base import Change, CreationReply, NodeConfig, Reconciler, Services
from agent.daemon.system.clock import Alarm
from agent.daemon.system.jobs import Job, Jobs
from agent.daemon.system.state_directory import draft_of, replace_file
from agent.text import describe_error
from nri_proto.generated import nri_pb2 as nri
from topology.cpuset import format_list

FOLDER = "placements"
MOUNT_POINT = "/.nearfar"
FILE = "placement"
DEBOUNCE_SECONDS = 0.25
BATCH = 64
"""Files are rewritten so many at a time, so that a new container's file never queues behind thousands."""
BATCH_GAP_SECONDS = 0.02
TIDY_SECONDS = 60.0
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
        self._alarm = Alarm(services.clock, self._rewrite_batch)
        self._tidy_alarm = Alarm(services.clock, self._tidy)
        self._jobs: Jobs[str] = Jobs(self._queue, services.clock, self._plan)
        self._with_file: dict[str, TrackedContainer] = {}
        self._stale: dict[str, None] = {}
        self._to_remove: set[str] = set()
        self._warned = False

    def configure(self, config: NodeConfig) -> None:
        self._config = config

    def container_changed(self, container: TrackedContainer, change: Change) -> None:
        if container.gone:
            self._forget(container, change is Change.ENDED)
        elif change in (Change.DESIRED, Change.REFRESHED):
            self._mark_stale(container)

    def shared_cpus_changed(self, containers: Sequence[TrackedContainer]) -> None:
        for container in containers:
            if container.id in self._with_file:
                self._mark_stale(container)

    def synchronized(self) -> None:
        self._tidy()

    def close(self) -> None:
        self._with_file.clear()
        self._tidy_alarm.cancel()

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

    def adjust_creation(self, container: TrackedContainer, reply: CreationReply) -> None:
        """A mount's source must exist before the reply, so this makes the folder on the loop."""
        if not (self._host_folder and self._gets_file(container) and _SAFE_ID.fullmatch(container.id)):
            return
        try:
            _make_folder(f"{self._folder}/{container.id}")
        except OSError as error:
            self._warn(error)
            return
        self._with_file[container.id] = container
        self._jobs.request(container.id)
        reply.mounts[MOUNT_POINT] = f"{self._host_folder}/{container.id}"

    def _gets_file(self, container: TrackedContainer) -> bool:
        scope = self._config.settings.placement_file
        wanted = scope == "all" or (scope == "guaranteed" and self._registry.may_hold_cpus(container))
        return wanted and self._config.mode.places and not self._registry.pod_of(container).sandboxed

    def _mark_stale(self, container: TrackedContainer) -> None:
        if container.id in self._with_file:
            if not self._stale:
                self._alarm.within(DEBOUNCE_SECONDS)
            self._stale[container.id] = None

    def _forget(self, container: TrackedContainer, ended: bool) -> None:
        self._stale.pop(container.id, None)
        if self._with_file.pop(container.id, None) and ended:
            self._to_remove.add(container.id)
            self._jobs.request(container.id)

    def _tidy(self) -> None:
        """Take over the folders that an earlier agent made, and delete those of containers long gone."""
        if self._folder:
            self._tidy_alarm.within(TIDY_SECONDS)
            work = partial(_remove_orphans, self._folder, set(self._registry.containers))
            self._queue.submit(work, self._tidied)

    def _tidied(self, kept: list[str] | Exception) -> None:
        if isinstance(kept, Exception):
            return
        for key in kept:
            if key not in self._with_file and (container := self._registry.containers.get(key)):
                self._with_file[key] = container
                self._mark_stale(container)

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

    def _rewrite_batch(self) -> None:
        for key in list(islice(self._stale, BATCH)):
            del self._stale[key]
            self._jobs.request(key)
        if self._stale:
            self._alarm.within(BATCH_GAP_SECONDS)

    def _plan(self, key: str) -> Job[None] | None:
        folder, has_ended = f"{self._folder}/{key}", key in self._to_remove
        self._to_remove.discard(key)
        if container := self._with_file.get(key):
            return Job(partial(_write, folder, self._text(container)), self._done)
        return Job(partial(_remove, folder), self._done) if has_ended else None

    def _done(self, error: Exception | None) -> None:
        if error:
            self._warn(error)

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


def _write(folder: str, text: str) -> None:
    with suppress(FileNotFoundError):
        replace_file(Path(folder, FILE), text.encode(), 0o644)


def _remove_orphans(folder: Path, wanted: set[str]) -> list[str]:
    """Return those of `wanted` that have a folder."""
    kept = []
    for path in folder.iterdir():
        if path.name in wanted:
            kept.append(path.name)
            continue
        with suppress(OSError):
            if not path.is_symlink() and path.stat().st_mtime < time.time() - ORPHAN_SECONDS:
                _remove(str(path))
    return kept


def _remove(folder: str) -> None:
    """Delete only what the agent makes: the status socket may be in a folder that others use too."""
    file = Path(folder, FILE)
    with suppress(OSError):
        file.unlink(missing_ok=True)
        draft_of(file).unlink(missing_ok=True)
        file.parent.rmdir()
