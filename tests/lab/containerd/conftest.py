import pytest

from tests.lab.host import LabError
from tests.lab.kubelet import HANDLERS, StandInKubelet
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
