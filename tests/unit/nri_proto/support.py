import asyncio
import contextlib
import tempfile
from pathlib import Path

from nri_proto.client import serve
from nri_proto.plugin import Plugin
from tests.support.runtime import PATIENCE, FakeRuntime


class Recorder(Plugin):
    """Notes its hooks."""

    def __init__(self):
        self.runtimes, self.losses, self.replies, self.faults = [], [], [], []

    def connected(self, runtime):
        self.runtimes.append(runtime)

    def disconnected(self, reason):
        self.losses.append(reason)

    def replied(self, method, seconds):
        self.replies.append((method, seconds))

    def faulted(self, method, error):
        self.faults.append((method, error))


@contextlib.contextmanager
def socket_path():
    """Short, because a Unix socket's path has to fit in 108 bytes."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory, "nri.sock")


@contextlib.asynccontextmanager
async def serving(plugin, path):
    task = asyncio.create_task(serve(plugin, name="test", index="42", socket_path=path, environ={}))
    try:
        yield task
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


@contextlib.asynccontextmanager
async def connected(plugin, *, residents=(), **options):
    """A runtime that has synchronized `plugin` with `residents`, which are pairs of pod and container."""
    with socket_path() as path:
        async with FakeRuntime(path, **options) as runtime:
            for pod, container in residents:
                await runtime.launch(pod, container)
            async with serving(plugin, path):
                await runtime.synchronized()
                yield runtime


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
