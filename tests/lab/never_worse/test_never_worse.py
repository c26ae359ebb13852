"""All runs with no plugin come first, so that the agent seldom has to start."""

import pytest

from tests.lab.never_worse.comparison import REFAULT_TOLERANCE_MIB, harms, table
from tests.lab.never_worse.scenarios import SCENARIOS
from tests.lab.processes import ALL_CPUS, ALL_NODES

pytestmark = pytest.mark.parametrize("scenario", SCENARIOS)


def test_with_no_plugin_nothing_goes_wrong(scenario, with_no_plugin):
    """Otherwise it would be easy to be no worse."""
    off = with_no_plugin(scenario)
    assert off.kills == 0
    assert off.containers
    for reading in off.containers.values():
        assert (reading.cpus, reading.mems) == (ALL_CPUS, ALL_NODES)
        assert reading.refaulted_mib < REFAULT_TOLERANCE_MIB


def test_nearfar_is_no_worse(scenario, with_no_plugin, with_nearfar, capsys):
    off, on = with_no_plugin(scenario), with_nearfar(scenario)
    with capsys.disabled():
        print(f"\n{table(off, on)}")
    if found := harms(off, on):
        pytest.fail("\n".join(["With nearfar:", *found]), pytrace=False)
