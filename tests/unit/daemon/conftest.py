import tempfile
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from agent.daemon import config_watcher
from agent.daemon.service import process
from tests.unit.daemon.rig import Rig


@pytest.fixture
async def rig(quick_polls):
    # pytest's own folders can be too long for a socket's path.
    with tempfile.TemporaryDirectory(prefix="nearfar-") as folder:
        rig = Rig(Path(folder))
        await rig.runtime.listen()
        yield rig
        await rig.close()


@pytest.fixture(autouse=True)
def logs():
    with capture_logs() as entries:
        yield entries


@pytest.fixture
def quick_polls(monkeypatch):
    monkeypatch.setattr(config_watcher, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(config_watcher, "SETTLE_SECONDS", 0.02)
    monkeypatch.setattr(process, "KUBELET_POLL_SECONDS", 0.02)
    monkeypatch.setattr(process, "LOCK_POLL_SECONDS", 0.02)
    monkeypatch.setattr("topology.watch._GLANCE_SECONDS", 0.05)
