"""The operator's commands: release and rebalance."""

import asyncio
import json

import pytest

from agent.daemon import status_source
from agent.status.source import Unavailable
from tests.support.kubelet import make_resources
from tests.unit.daemon.rig import ALL, NOWHERE, eventually
from topology.cpuset import parse_list


async def test_release_unpins_for_good_until_it_is_undone(rig):
    await rig.start()
    db, web = await rig.exclusive("db"), await rig.sharer("web")
    result = await rig.service.status_source.release()
    assert (result.containers, result.warnings) == (2, ())
    await rig.runtime.synchronized()
    await rig.restart()
    late = await rig.exclusive("late", annotations=NOWHERE)
    for container in (db, web):
        await rig.runtime.resize(container, make_resources(2000, 2000))
        assert rig.runtime.cpuset(container) == (ALL, "0-1")
    assert (rig.runtime.cpuset(late), rig.status().agent.released, rig.report(db).exclusive) == (
        ("", ""),
        True,
        "",
    )
    assert (rig.status().refused, rig.status().shared) == ((), ALL)
    assert (await rig.service.status_source.release()).warnings == ()
    with pytest.raises(Unavailable, match="--undo"):
        await rig.service.status_source.rebalance(False)

    await rig.service.status_source.resume()
    await eventually(lambda: rig.cpus(db).bit_count() == 2 and not rig.cpus(db) & rig.cpus(web))
    await rig.restart()
    assert not rig.status().agent.released


async def test_a_new_installation_is_not_bound_by_the_last_ones_release(rig):
    await rig.start(environ={"POD_UID": "first"})
    await rig.service.status_source.release()
    await rig.restart(environ={"POD_UID": "first"})
    assert rig.status().agent.released
    await rig.restart(environ={"POD_UID": "second"})
    assert not rig.status().agent.released


async def test_a_release_without_the_runtime_says_what_is_left_and_finishes_later(rig, monkeypatch):
    monkeypatch.setattr(status_source, "COMMAND_SECONDS", 0.1)
    await rig.start()
    db = await rig.exclusive("db")
    await rig.runtime.shut_down()
    await eventually(lambda: not rig.status().agent.ready)
    assert "stored cpusets are not reset" in "".join((await rig.service.status_source.release()).warnings)
    await eventually(lambda: (rig.state / "released.json").exists())
    await rig.stop()
    await rig.runtime.listen()
    await rig.start()
    assert db.linux.resources.cpu.cpus == ALL
    await eventually(lambda: json.loads((rig.state / "released.json").read_text())["stage"] == "released")


async def test_a_status_gives_way_to_the_runtime_and_is_still_of_one_moment(rig, monkeypatch):
    monkeypatch.setattr(status_source, "SLICED_STATUS_SECONDS", 1000)
    await rig.start()
    _, old = await rig.sharer("web"), await rig.exclusive("old", 7)
    rebalance_loop = rig.service.core.rebalance_loop
    rebalance_loop.runtime_is_calling = lambda: True
    preparing = asyncio.create_task(rig.service.status_source.prepare_status())
    await rig.runtime.remove(old)
    new = await rig.exclusive("new", 3)
    assert not preparing.done()
    rebalance_loop.runtime_is_calling = bool
    await preparing
    monkeypatch.setattr("agent.engine.engine.entry_of", None)
    cpus = {each.pod: parse_list(each.cpus) for each in rig.status().containers}
    assert cpus == {"web": 0xFF & ~rig.cpus(new), "new": rig.cpus(new)}


async def test_a_status_comes_even_if_the_runtime_never_rests(rig, monkeypatch):
    monkeypatch.setattr(status_source, "SLICED_STATUS_SECONDS", 0.01)
    await rig.start()
    await rig.sharer("web")
    rig.service.core.rebalance_loop.runtime_is_calling = lambda: True
    await rig.service.status_source.prepare_status()
    assert [each.pod for each in rig.status().containers] == ["web"]


async def test_a_dry_run_names_the_move_and_makes_none(rig):
    await rig.start()
    big, waiting = await rig.exclusive("big", 6), await rig.exclusive("waiting", 3)
    assert await rig.service.status_source.rebalance(False) == []
    rebalance_loop = rig.service.core.rebalance_loop
    rebalance_loop.configure(None)
    await rig.runtime.remove(big)
    (move,) = await rig.service.status_source.rebalance(True)
    assert (move.pod, move.kind, rig.report(waiting).mode) == ("waiting", "promoted", "waiting")
    rebalance_loop.configure(30)
    assert [each.after for each in await rig.service.status_source.rebalance(False)] == [move.after]
