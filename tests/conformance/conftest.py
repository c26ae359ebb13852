import pytest

from tests.unit.nri_proto.support import socket_path


@pytest.fixture(params=["oldest", "newest"])
def release(request):
    """NRI 0.6.1, as in containerd 1.7.24, and the release that driver/go.mod names."""
    return request.param


@pytest.fixture
def nri_socket():
    with socket_path() as path:
        yield path
