"""One cluster for the whole run. Each module finds it empty, and its tests tell one story, in order."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.lab.host import CHECKOUT, run
from tests.lab.kubernetes import node
from tests.lab.kubernetes.cluster import Cluster
from tests.lab.kubernetes.control_plane import ControlPlane
from tests.support.diagnosis import pytest_runtest_makereport  # noqa: F401


@pytest.fixture(scope="session")
def plane(guest):
    """A control plane, and the guest as its one node, with nearfar's image loaded."""
    with tempfile.TemporaryDirectory(prefix="nearfar-cluster-") as folder, ThreadPoolExecutor() as aside:
        plane, image = ControlPlane(Path(folder)), Path(folder, "nearfar.tar")
        built = aside.submit(run, sys.executable, CHECKOUT / "packaging/image/build.py", image)
        try:
            node.prepare(guest)
            built.result()
            loaded = aside.submit(node.load_image, guest, image)
            plane.start()
            loaded.result()
            node.join(guest, plane)
            node.wait_until_ready(plane)
            yield plane
        finally:
            try:
                if "NEARFAR_LAB_STATE" in os.environ:
                    node.leave(guest, plane)
            finally:
                plane.stop()


@pytest.fixture(scope="module")
def cluster(guest, plane):
    """The cluster with no pods, and with nearfar not installed."""
    node.clear(guest, plane)
    return Cluster(guest, plane)
