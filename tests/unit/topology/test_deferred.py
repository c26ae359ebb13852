import subprocess
import sys

SCRIPT = """
import sys, topology.netlink
print("pyroute2.ndb" in sys.modules)
from pyroute2 import IPRoute
print("pyroute2.ndb" in sys.modules, IPRoute.__name__)
"""


def test_the_bulk_of_pyroute2_is_loaded_only_for_whoever_asks():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True).stdout
    assert output.split() == ["False", "True", "IPRoute"]
