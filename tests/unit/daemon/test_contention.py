"""The strategy `contention` in the whole agent, from the kernel's counters to the cpusets."""

from asyncio import sleep

import pytest

from tests.simulation.load import LoadedKernel
from tests.simulation.node import parts_of
from tests.unit.daemon.scenes import Scene, virtual

CONFIGURATION = """
sharedLevel: numa
defaultProfile: pack
measure: {intervalSeconds: 1}
rebalancer: {intervalSeconds: 3600, strategies: {contention: {enabled: true}}}
"""


class Contending(Scene):
    def launch_agent(self):
        self.kernel = LoadedKernel(self.kernel.machine, 0, 1)
        super().launch_agent()

    async def busy_pair(self):
        pair = [await self.sharer(name) for name in "ab"]
        self.kernel.levels = {parts_of(each): 8 for each in pair}
        return pair


@virtual
async def test_a_measurement_wakes_the_rebalancer():
    node = await Contending.begin(CONFIGURATION)
    a, b = await node.busy_pair()
    await sleep(3)
    assert node.cpus(a) == node.cpus(b)
    await sleep(4)
    assert not node.cpus(a) & node.cpus(b)


@pytest.mark.parametrize("apply", ["observe", "runtime"])
@virtual
async def test_waits_count_only_where_the_decision_is_in_force(apply):
    """Through the runtime, the first move is not applied until some event comes."""
    node = await Contending.begin(f"{CONFIGURATION}apply: {apply}")
    a, b = await node.busy_pair()
    await sleep(120)
    assert node.cpus(a) == node.cpus(b)
    assert len(node.agent.engine.report().moves) == (apply == "runtime")
