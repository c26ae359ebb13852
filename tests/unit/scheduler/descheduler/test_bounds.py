"""No room is promised twice, and evictions end, whatever becomes of the replacements."""

import asyncio
import itertools
import json
import os
import random
from collections import Counter

import pytest

from agent.kube.api import ApiError
from agent.scheduler.descheduler import ledger
from agent.scheduler.descheduler.bounds import MEMORY_SECONDS, PROMISE_SECONDS, REPLACEMENT_SECONDS
from tests.support.fleet import pod
from tests.unit.scheduler.descheduler.world import AFTER, owned

LARGE = "sockets=2,nodes=1,cores=32,threads=2,memory=64Gi"


def entries(world):
    (lease,) = world.server.objects("leases")
    return json.loads(lease["metadata"]["annotations"][ledger.ANNOTATION])


def with_room_for_one(world, name):
    world.add_node(name)
    world.place(pod(f"old-{name}", 6, {"within": "numa"}), name)


async def test_one_room_is_not_promised_twice_even_after_a_restart(world):
    with_room_for_one(world, "big")
    world.strand(owned("a"), owned("b"))
    assert await world.wait() == ["a"]
    world.start()
    assert await world.wait() == []
    world.end("a")
    assert not world.place(owned("a-2", "a"), "big")
    assert await world.wait() == []
    assert world.stranded("no_node") == 1


async def test_a_slow_replacement_holds_up_everybody_briefly_and_its_node_for_longer(world):
    with_room_for_one(world, "one")
    with_room_for_one(world, "two")
    world.strand(owned("a"), owned("b"), owned("c"))
    assert await world.wait() == ["a"]
    assert await world.wait(REPLACEMENT_SECONDS - 1) == []
    assert await world.wait(1) == ["b"]
    assert [x["promised"] for x in entries(world).values()] == ["one", "two"]
    assert await world.wait() == []
    assert await world.wait(PROMISE_SECONDS) == ["c"]


async def test_a_replacement_that_has_come_and_gone_holds_no_room(world):
    with_room_for_one(world, "big")
    world.strand(owned("a"))
    assert await world.wait() == ["a"]
    world.end("a")
    assert not world.place(owned("a-2", "a"), "big")
    await world.wait(1)
    world.end("a-2")
    world.strand(owned("b"))
    world.start()
    assert await world.wait() == ["b"]


async def test_of_two_replicas_only_one_evicts(world):
    world.add_node("big")
    world.strand(owned("a"), owned("b"))
    world.start(replicas=2)
    for _ in range(2):
        world.sync()
        await asyncio.gather(*(x.look() for x in world.replicas))
        world.fleet.now += AFTER
    assert len(world.server.called("leases", "create")) == 2
    assert len([x for x in world.server.called("pods/eviction", "create") if not x.query]) == 1


async def test_it_gives_up_on_an_owner_and_remembers_that_while_a_pod_is_stranded(world):
    world.add_node("big")
    world.strand(owned("db-0", "db"))
    for number in range(3):
        world.start()
        assert await world.wait() == [f"db-{number}"]
        world.end(f"db-{number}")
        world.strand(owned(f"db-{number + 1}", "db"))
    assert await world.wait(2 * MEMORY_SECONDS) == []
    assert world.stranded("given_up") == 1
    world.end("db-3")
    await world.wait(3600)
    assert entries(world) == {}
    world.strand(owned("db-4", "db"))
    assert await world.wait() == ["db-4"]


async def test_evictions_that_help_use_up_no_retry(world):
    world.add_node("big", LARGE, allocatable={"cpu": "128"})
    world.start(retries=0)
    world.strand(*(owned(f"db-{x}", "db") for x in range(6)))
    for number in range(6):
        assert await world.wait() == [f"db-{number}"]
        world.end(f"db-{number}")
        assert not world.place(owned(f"new-{number}", "db"), "big")
        world.fleet.now += 1


@pytest.mark.parametrize(("status", "counts"), [(429, False), (504, True)])
async def test_an_eviction_that_fails_counts_only_if_it_may_have_been_made(
    world, monkeypatch, status, counts
):
    evict = world.server._evict
    monkeypatch.setattr(world.server, "_evict", lambda call: evict(call) if call.query else (status, {}))
    world.add_node("big")
    world.strand(owned("db"))
    assert await world.wait() == []
    assert bool(entries(world)) == counts
    monkeypatch.setattr(world.server, "_evict", evict)
    assert await world.wait() == ["db"]


@pytest.mark.parametrize("fault", ["refused", "cannot be read", "full"])
async def test_nothing_is_evicted_that_cannot_be_recorded(world, monkeypatch, fault):
    if fault == "refused":
        world.server.refusals["leases"] = 403
    elif fault == "full":
        monkeypatch.setattr(ledger, "MOST_BYTES", 50)
    else:
        place = {"namespace": "kube-system", "name": "nearfar-descheduler"}
        world.server.put({"kind": "Lease", "metadata": place | {"annotations": {ledger.ANNOTATION: "[]"}}})
    world.add_node("big")
    world.strand(owned("db"))
    with pytest.raises(ApiError, match=fault):
        await world.wait()
    assert not world.evicted()


@pytest.mark.parametrize("seed", range(int(os.environ.get("NEARFAR_SEEDS", "5"))))
async def test_it_never_loops(world, seed):
    """Replacements go back where they were refused, or come late, while replicas race and restart."""
    rng, numbers, evictions = random.Random(seed), itertools.count(), Counter()
    retries, sizes = rng.randint(0, 2), {name: rng.randint(1, 3) for name in ("a", "b")}
    returns = {"a": 1.0, "b": rng.choice([0.0, 0.5, 0.8])}
    world.add_node("big", LARGE, allocatable={"cpu": "128"})
    world.strand(*(owned(f"{x}-{next(numbers)}", x) for x, size in sizes.items() for _ in range(size)))
    for turn in range(40):
        if turn == 0 or rng.random() < 0.15:
            world.start(replicas=rng.randint(1, 3), retries=retries)
        before = world.evicted()
        world.sync()
        await asyncio.gather(*(x.look() for x in world.replicas))
        new = [name for name in world.evicted() if name not in before]
        assert len(new) <= 1
        evictions.update(name[0] for name in new)
        for name in world.evicted():
            # A day with no stranded pod would rightly clear the owner's record.
            if rng.random() < 0.7 or turn % 5 == 4:
                world.end(name)
                node = "tiny" if rng.random() < returns[name[0]] else "big"
                world.place(owned(f"{name[0]}-{next(numbers)}", name[0]), node)
        world.fleet.now += 2 * MEMORY_SECONDS if turn % 5 == 4 else rng.choice([1, AFTER, PROMISE_SECONDS])
    assert evictions["a"] > retries
    for name, size in sizes.items():
        assert 1 <= evictions[name] <= size * (retries + 1)
