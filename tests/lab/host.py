"""What the lab needs of the host: tools, ports, a cache and patience."""

import fcntl
import hashlib
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

LAB = Path(__file__).parent
CHECKOUT = LAB.parent.parent
DEADLINE = 180

T = TypeVar("T")


class LabError(Exception):
    """The lab itself failed, rather than what it tests."""


def tool(name: str) -> str:
    found = shutil.which(name, path=os.environ.get("PATH", "") + ":/usr/sbin:/sbin")
    if found is None:
        raise LabError(f"the lab needs {name}: run tests/lab/install-tools.sh as root")
    return found


def run(*command: str | Path, stdin: bytes = b"", timeout: float | None = None) -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, timeout=timeout)
    if done.returncode:
        said = (done.stdout + done.stderr).decode(errors="replace")
        raise LabError(f"{' '.join(map(str, command))} ended with {done.returncode}:\n{said}")
    return done.stdout.decode(errors="replace")


def spawn(*command: str | Path, log: Path, **environment: str) -> subprocess.Popen:
    """Start a server that cannot outlive this thread, and that no proxy or other cluster's settings reach."""
    with open(log, "a") as output:
        return subprocess.Popen(
            [tool("setpriv"), "--pdeathsig=KILL", *command],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={"PATH": os.defpath, **environment},
        )


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(check: Callable[[], T], timeout: float = DEADLINE, interval: float = 0.5) -> T:
    """Call `check` until none of its assertions fails; at the deadline, let the last one through."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(interval)


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nearfar-lab"
    return Path(os.environ.get("NEARFAR_LAB_CACHE") or default)


def tested_checkout() -> Path:
    """The checkout whose agent runs in the guest."""
    folder = Path(os.environ.get("NEARFAR_LAB_CHECKOUT") or CHECKOUT).resolve()
    if not (folder / "pyproject.toml").is_file():
        raise LabError(f"NEARFAR_LAB_CHECKOUT must name a checkout of nearfar, and {folder} is none")
    return folder


def cached(name: str, recipe: bytes, build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills, made once for each recipe even when two runs ask together."""
    folder = cache_root() / f"{name}-{hashlib.sha256(recipe).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            _empty(folder)
            build(folder)
            (folder / "done").touch()
    return folder


def _empty(folder: Path) -> None:
    # An interrupted bootstrap may have left /dev or /proc mounted inside.
    run("rm", "-rf", "--one-file-system", folder)
    folder.mkdir()
