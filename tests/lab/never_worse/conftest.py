import functools

import pytest

from tests.lab.logs import pytest_runtest_makereport  # noqa: F401
from tests.lab.nearfar import Agent
from tests.lab.never_worse.machine import Machine


@pytest.fixture(scope="package")
def agent(guest):
    """Not running, before and after. Each scenario starts it when it needs it."""
    agent = Agent(guest)
    agent.stop()
    yield agent
    agent.stop()


@pytest.fixture(scope="package", autouse=True)
def spared_services(guest):
    """When a bound container finds its node full, the kernel would kill these first, ssh among them."""
    units = " ".join(f"{name}.service/cgroup.procs" for name in ("lab-ssh", "dbus", "systemd-journald"))
    scores = guest.run(f"""
        cd /sys/fs/cgroup/system.slice
        for pid in $(cat {units}); do
            file=/proc/$pid/oom_score_adj
            if read score < $file; then echo $file $score; echo -1000 > $file; fi
        done
    """)
    yield
    guest.run("while read file score; do echo $score > $file || true; done", scores.encode())


@pytest.fixture(scope="package")
def with_no_plugin(guest, agent):
    """Runs a scenario once, and remembers its outcome."""

    @functools.cache
    def run(scenario):
        agent.stop()
        return _run(scenario, Machine(guest, None))

    return run


@pytest.fixture
def with_nearfar(guest, agent):
    """Runs a scenario. The agent must log no error."""
    agent.clear_log()
    yield lambda scenario: _run(scenario, Machine(guest, agent))
    assert agent.errors() == []


def _run(scenario, machine):
    try:
        return scenario(machine)
    finally:
        machine.clear()
