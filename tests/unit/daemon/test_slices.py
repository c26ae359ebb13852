"""Work on every container of a large node is done a part at a time."""

import asyncio

from agent.daemon import desired
from agent.daemon.reconcilers.base import Change
from agent.daemon.reconcilers.cpuset import drift
from tests.unit.daemon.scenes import Scene, now, virtual


@virtual
async def test_a_reload_applies_changes_at_once_and_announces_the_rest_in_slices(monkeypatch):
    monkeypatch.setattr(desired, "SLICE", 4)
    scene = await Scene.begin()
    sharers = [await scene.sharer(f"web-{number}") for number in range(10)]
    reconcilers, refreshed = scene.agent.reconcilers, {}
    announce = reconcilers.container_changed

    def listen(container, change):
        if change is Change.REFRESHED:
            refreshed.setdefault(now(), []).append(container.id)
        announce(container, change)

    monkeypatch.setattr(reconcilers, "container_changed", listen)
    scene.configure("reserved: {cpus: '0-1', strict: true}")
    assert {scene.agent.containers[each.id].desired.cpus for each in sharers} == {0xFC}
    assert refreshed == {}
    await asyncio.sleep(1)
    ids = [each.id for each in sharers]
    assert list(refreshed.values()) == [ids[:4], ids[4:8], ids[8:]]


@virtual
async def test_the_drift_check_reaches_every_batch(monkeypatch):
    monkeypatch.setattr(drift, "BATCH", 3)
    scene = await Scene.begin()
    sharers = [await scene.sharer(f"web-{number}") for number in range(10)]
    await asyncio.sleep(6)
    cgroups = [scene.agent.containers[each.id].cgroup for each in sharers]
    for cgroup in cgroups:
        cgroup.set_cpus(1)
    await asyncio.sleep(6)
    assert {cgroup.cpus() for cgroup in cgroups} == {0xFF}


@virtual
async def test_the_record_gives_way_to_a_start_but_not_for_ever():
    scene = await Scene.begin()
    await asyncio.sleep(2)
    writer = scene.agent.record_writer
    writer.must_yield = lambda: True
    await scene.sharer("web")
    await asyncio.sleep(0.8)
    assert not writer.is_idle()
    await asyncio.sleep(0.8)
    assert writer.is_current()
