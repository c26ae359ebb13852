import locale
import tempfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar as group
from tests.unit.cli.reports import Source, serving


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "TTY_INTERACTIVE", "NO_COLOR", "NEARFAR_SYSFS"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def socket_path():
    with tempfile.TemporaryDirectory() as folder:  # tmp_path may be too long for a socket
        yield Path(folder, "s.sock")


@pytest.fixture
def nearfar(monkeypatch):
    """Run a command in this process, as if into a pipe in a UTF-8 locale."""
    monkeypatch.setattr(locale, "getencoding", lambda: "UTF-8")

    def run(*arguments, **options):
        return CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False, **options)

    return run


@pytest.fixture
def agent(socket_path, monkeypatch):
    """A stand-in for the agent, behind the real status server, where the commands look for it."""
    source = Source()
    monkeypatch.setenv("NEARFAR_STATUS_SOCKET", str(socket_path))
    with serving(source, socket_path):
        yield source
