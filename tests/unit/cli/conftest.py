import locale

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar as group
from tests.unit.cli.reports import Source, serving


@pytest.fixture
def nearfar(monkeypatch):
    """Run a command in this process, as if into a pipe in a UTF-8 locale."""
    monkeypatch.setattr(locale, "getencoding", lambda: "UTF-8")
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR", "NEARFAR_SYSFS"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, **options):
        return CliRunner().invoke(group, list(map(str, arguments)), catch_exceptions=False, **options)

    return run


@pytest.fixture
def agent(tmp_path, monkeypatch):
    """A stand-in for the agent, behind the real status server, where the commands look for it."""
    source = Source()
    monkeypatch.setenv("NEARFAR_STATUS_SOCKET", str(tmp_path / "s.sock"))
    with serving(source, tmp_path / "s.sock"):
        yield source
