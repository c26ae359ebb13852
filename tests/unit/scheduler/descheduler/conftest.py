import pytest

from agent.scheduler.descheduler import descheduler, pace
from tests.support.apiserver import FakeApiServer
from tests.unit.scheduler.descheduler.world import World


@pytest.fixture
async def world(monkeypatch):
    monkeypatch.setattr(pace, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(descheduler, "PAUSE_SECONDS", 0)
    async with FakeApiServer() as server:
        world = World(server)
        yield world
        await world.api.aclose()
