"""The registry keeps what a container is due until something that it follows from changes."""

from agent.rules.model import QuietLevel
from agent.workload.model import PodInfo
from tests.support.kubelet import make_resources
from tests.unit.daemon.scenes import Scene, virtual


@virtual
async def test_a_demand_follows_the_spec_the_pod_and_the_settings():
    node = await Scene.begin()
    db = await node.exclusive("db")
    tracked, demand = node.agent.containers[db.id], node.agent.registry.demand
    assert demand(tracked) is demand(tracked)
    await node.resize(db, make_resources(3000, 3000))
    assert demand(tracked).exclusive == 3
    node.agent.lifecycle.set_pod_info(tracked.spec.pod.uid, PodInfo(priority=7))
    assert demand(tracked).priority == 7
    node.configure("quiet: {default: interrupts}")
    assert demand(tracked).quiet.level is QuietLevel.INTERRUPTS
