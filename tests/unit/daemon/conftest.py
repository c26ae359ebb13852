import tempfile
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from tests.unit.daemon.rig import Rig


@pytest.fixture
async def rig():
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
