"""The lab's guards on the host, which need no virtual machine."""

import subprocess
import sys

import pytest

from tests.lab import host, qemu
from tests.lab.host import LabError, cached, eventually, tool


def test_a_missing_tool_fails_and_names_the_installer():
    with pytest.raises(LabError, match=r"needs no-such-emulator: run tests/lab/install-tools\.sh"):
        tool("no-such-emulator")


def test_the_cache_builds_once_for_each_recipe_and_drops_a_broken_build(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARFAR_LAB_CACHE", str(tmp_path))
    built = []

    def break_off(folder):
        (folder / "half").touch()
        raise LabError("the mirror went away")

    with pytest.raises(LabError):
        cached("disk", b"one", break_off)
    folders = [cached("disk", recipe, built.append) for recipe in (b"one", b"one", b"two")]

    assert built == folders[1:]
    assert folders[0] == folders[1] != folders[2]
    assert not (folders[0] / "half").exists()


def test_a_condition_that_never_holds_fails_with_its_own_message():
    def never():
        raise AssertionError("still on node 0")

    with pytest.raises(AssertionError, match="still on node 0"):
        eventually(never, timeout=0)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_stopping_spares_a_process_that_has_inherited_the_pid(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        (tmp_path / "pid").write_text(f"{stranger.pid} 1")
        qemu.stop(tmp_path)
    assert stranger.returncode == 0


def test_another_checkout_can_be_tested_but_not_just_any_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("NEARFAR_LAB_CHECKOUT", raising=False)
    assert host.tested_checkout() == host.CHECKOUT.resolve()
    monkeypatch.setenv("NEARFAR_LAB_CHECKOUT", str(tmp_path))
    with pytest.raises(LabError, match="must name a checkout"):
        host.tested_checkout()
    (tmp_path / "pyproject.toml").touch()
    assert host.tested_checkout() == tmp_path.resolve()
