"""A hook for the conftest of tests whose fixture `cluster` can describe itself."""

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and (cluster := item.funcargs.get("cluster")):
        report.sections.append(("the cluster", cluster.diagnosis()))
    return report
