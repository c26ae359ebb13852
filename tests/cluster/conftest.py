"""One cluster of six nodes for the whole run. Each test finds it without workloads."""

import pytest_asyncio

from tests.cluster.cluster import running_cluster
from tests.cluster.fleets import SMALL
from tests.support.diagnosis import pytest_runtest_makereport  # noqa: F401


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_cluster():
    async with running_cluster(SMALL) as cluster:
        yield cluster


@pytest_asyncio.fixture(loop_scope="session")
async def cluster(shared_cluster):
    yield shared_cluster
    await shared_cluster.clear()
