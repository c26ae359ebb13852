import pytest

from agent.kube import cluster, publisher, retry, uninstall
from agent.kube.access import Access
from agent.kube.api import Api
from tests.support.apiserver import NODE, TOKEN, FakeApiServer


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_DELAY", 0.005)
    monkeypatch.setattr(retry, "LONGEST_DELAY", 0.02)
    monkeypatch.setattr(retry, "LONGEST_DELAY_IF_REFUSED", 0.02)
    monkeypatch.setattr(publisher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    monkeypatch.setattr(cluster, "_WITHDRAW_SECONDS", 60)
    monkeypatch.setattr(uninstall, "POLL_SECONDS", 0.005)


@pytest.fixture
async def server(no_pauses):
    async with FakeApiServer() as server:
        yield server


@pytest.fixture
def access(server):
    return Access(server.url, NODE, token=TOKEN.encode())


@pytest.fixture
async def api(access):
    api = Api(access)
    yield api
    await api.aclose()
