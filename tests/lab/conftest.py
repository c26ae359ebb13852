"""One guest for the whole run: containerd/ uses it first, then kubernetes/."""

import pytest

from tests.lab.guest import guest_for_this_run


@pytest.fixture(scope="session")
def guest():
    """A booted guest with containerd running and the checkout installed, but no agent started."""
    with guest_for_this_run() as guest:
        yield guest
