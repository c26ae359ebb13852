import pytest

from tests.lab.kubelet import HANDLERS, StandInKubelet
from tests.lab.logs import pytest_runtest_makereport  # noqa: F401
from tests.lab.nearfar import Agent
from tests.lab.processes import Processes


@pytest.fixture(scope="package")
def running_agent(guest):
    agent = Agent(guest)
    agent.start_afresh()
    yield agent
    agent.stop()


@pytest.fixture
def agent(running_agent):
    """The agent, ready and on its base settings. It must log no error during the test."""
    running_agent.start()
    if running_agent.settings:
        running_agent.configure()
    running_agent.clear_log()
    yield running_agent
    assert running_agent.errors() == []


@pytest.fixture
def kubelet(guest, agent):
    kubelet = StandInKubelet(guest)
    yield kubelet
    kubelet.remove_pods()


@pytest.fixture
def processes(guest):
    return Processes(guest)


@pytest.fixture(params=HANDLERS)
def driver(request):
    return request.param
