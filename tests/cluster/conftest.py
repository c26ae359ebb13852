"""One cluster for the whole run. Each test finds it without workloads."""

import pytest
import pytest_asyncio

from tests.cluster.cluster import running_cluster


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_cluster():
    async with running_cluster() as cluster:
        yield cluster


@pytest_asyncio.fixture(loop_scope="session")
async def cluster(shared_cluster):
    yield shared_cluster
    await shared_cluster.clear()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call" and (cluster := item.funcargs.get("cluster")):
        report.sections.append(("the cluster", cluster.diagnosis()))
    return report
