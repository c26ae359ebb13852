"""Keeps the plugin connected, and makes a new connection when a fresh Synchronize is needed."""

import asyncio
from collections.abc import Mapping
from pathlib import Path

from nri_proto.client import Backoff, serve
from nri_proto.plugin import Plugin

NAME = "nearfar"
FIRST_PAUSE_SECONDS = 1.0
LAST_PAUSE_SECONDS = 300.0


class RuntimeConnection:
    def __init__(self, plugin: Plugin, index: str, socket_path: Path, environ: Mapping[str, str]) -> None:
        self.launched = "NRI_PLUGIN_SOCKET" in environ
        """The runtime started this process, and would not start it again if it hung up."""
        self._plugin = plugin
        self._index = index
        self._socket_path = socket_path
        self._environ = environ
        self._serving: asyncio.Task[None] | None = None
        self._pause = 0.0
        self._backoff = Backoff(FIRST_PAUSE_SECONDS, LAST_PAUSE_SECONDS)

    async def run(self) -> None:
        """Return only if the runtime launched this process, and has let it go."""
        while True:
            self._serving = asyncio.create_task(
                serve(
                    self._plugin,
                    name=NAME,
                    index=self._index,
                    socket_path=self._socket_path,
                    environ=self._environ,
                )
            )
            try:
                await asyncio.wait([self._serving])
            finally:
                self._serving.cancel()
                await asyncio.wait([self._serving])
            if not self._serving.cancelled():
                return self._serving.result()
            await asyncio.sleep(self._pause)

    def redial(self) -> None:
        self._hang_up(0.0)

    def redial_later(self) -> None:
        """After a fault. Each connection holds up the node's container operations, so these slow down."""
        self._hang_up(self._backoff.take())

    def _hang_up(self, pause: float) -> None:
        if self._serving and not self.launched:
            self._pause = pause
            self._serving.cancel()
