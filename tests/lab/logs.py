"""A hook for conftest files, which adds the guest's logs to the report of a failure."""

import pytest

from tests.lab.host import LabError


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (guest := item.funcargs.get("guest")):
        report.sections.append(("the guest's console", guest.console()[-4000:]))
        for name, lines in (("containerd", 15), ("nearfar", 100)):
            try:
                log = guest.run(f"tail -n {lines} /var/log/{name}.log")
            except LabError as error:
                log = str(error)
            report.sections.append((f"{name}'s log", log))
    return report
