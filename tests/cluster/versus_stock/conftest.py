"""These tests share a cluster of 30 nodes, in place of the small one."""

import pytest
import pytest_asyncio

from tests.cluster.cluster import running_cluster
from tests.cluster.fleets import LARGE

pytest.register_assert_rewrite("tests.cluster.versus_stock.comparison")


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_cluster():
    async with running_cluster(LARGE) as cluster:
        yield cluster
