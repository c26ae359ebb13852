"""The doctor's check of quiet CPUs."""

import pytest

from agent.doctor.model import Result
from agent.doctor.quiet import check_quiet
from agent.engine.report import ContainerReport, QuietReport, Report
from agent.status.source import status_of
from tests.support.settings import settings_from_text

ON = settings_from_text("quiet: {allowed: full}")


def status_with(asked, level):
    db = ContainerReport(
        *("shop", "web", "db", "c1", "2-3", "0", "2-3", (), "", "exclusive", "numa/0", "Guaranteed"),
        *(None, 2000, "", ()),
        quiet=QuietReport(asked, level, ()),
    )
    return status_of(Report((db,), (), (), "", "", "", 0, 0, (), ()), {})


def test_it_says_that_the_feature_is_off(tmp_path):
    found = check_quiet(settings_from_text(""), status_with("none", "none"), tmp_path, tmp_path)
    assert (found.result, "may use exclusive CPUs" in found.message) == (Result.SKIPPED, True)


def test_it_warns_of_a_container_that_has_less_than_it_asked_for(tmp_path):
    found = check_quiet(ON, status_with("full", "processes"), tmp_path, tmp_path)
    assert found.result is Result.WARNING
    assert found.message == "shop/web/db asks for the quiet level full and has processes"


@pytest.mark.parametrize(("tickless", "advice"), [("(null)", "2-3"), ("3-5", "2-5"), ("1-7", None)])
def test_it_names_the_boot_parameters_that_are_missing(tmp_path, tickless, advice):
    (tmp_path / "devices/system/cpu").mkdir(parents=True)
    (tmp_path / "devices/system/cpu/nohz_full").write_text(tickless)
    found = check_quiet(ON, status_with("processes", "processes"), tmp_path, tmp_path)
    assert found.result is Result.OK
    assert f"nohz_full={advice} " in found.message if advice else "booting" not in found.message


def test_it_warns_of_a_kernel_without_partitions(tmp_path):
    (tmp_path / "init.scope").mkdir()
    (tmp_path / "init.scope/cpuset.cpus").touch()
    assert check_quiet(ON, None, tmp_path, tmp_path).result is Result.WARNING
    (tmp_path / "init.scope/cpuset.cpus.exclusive").touch()
    assert check_quiet(ON, None, tmp_path, tmp_path).result is Result.OK
