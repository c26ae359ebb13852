"""One guest for the whole run: containerd/ uses it first, then never_worse/, then kubernetes/."""

import pytest

from tests.lab.guest import guest_for_this_run
from tests.lab.host import LAB
from tests.lab.kubelet import StandInKubelet

RUNTIME = pytest.StashKey[str]()


@pytest.fixture(scope="session")
def guest(pytestconfig):
    """A booted guest with containerd running and the checkout installed, but no agent started."""
    with guest_for_this_run() as guest:
        runtime = StandInKubelet(guest).call("Version")
        pytestconfig.stash[RUNTIME] = f"{runtime.name} {runtime.version}"
        yield guest


def pytest_collection_modifyitems(items):
    # A kubelet stays until the run ends, and removes every pod that it does not know.
    items.sort(key=lambda item: item.path.is_relative_to(LAB / "kubernetes"))


def pytest_terminal_summary(terminalreporter, config):
    if RUNTIME in config.stash:
        terminalreporter.write_line(f"The lab ran {config.stash[RUNTIME]}.")
