"""One guest for the whole run: containerd/ uses it first, then kubernetes/."""

import os
import tempfile
from pathlib import Path

import pytest

from tests.lab.guest import Guest


@pytest.fixture(scope="session")
def guest():
    """A booted guest with containerd running and the checkout installed, but no agent started."""
    if state := os.environ.get("NEARFAR_LAB_STATE"):
        guest = Guest(Path(state))
        guest.require_running()
        guest.install_checkout()
        yield guest
        return
    binaries = os.environ.get("NEARFAR_LAB_CONTAINERD")
    with tempfile.TemporaryDirectory(prefix="nearfar-lab-") as folder:
        guest = Guest(Path(folder, "guest"))
        guest.boot(Path(binaries) if binaries else None)
        try:
            guest.install_checkout()
            yield guest
        finally:
            guest.shut_down()
