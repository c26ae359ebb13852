"""Events that come late, twice or never, and replies that are lost."""

from asyncio import sleep

import pytest

from agent.engine.engine import Engine
from nri_proto.generated import nri_pb2 as api
from tests.support.kubelet import MIB, make_container, make_pod, make_resources
from tests.unit.daemon.scenes import Scene, now, virtual


def exclusive_count(node, container):
    return node.agent.engine.assignment(container.id).exclusive.bit_count()


@virtual
async def test_the_newest_instance_wins_and_the_late_stop_frees_nothing():
    node = await Scene.begin()
    web, old = await node.sharer("web"), await node.exclusive("db", 5)
    pod, held = node.pod_of(old), node.cpus(old)
    new = await node.launch(pod, make_container(pod, cpu=5000))
    await node.stop(old)
    await node.send("RemoveContainer", api.PodSandbox(), old)
    await sleep(10)
    assert (node.cpus(new), node.cpus(web)) == (held, 0xFF & ~held)
    assert node.agent.containers.keys() == {web.id, new.id}


@virtual
async def test_a_failed_creation_leaks_nothing():
    node = await Scene.begin()
    web, pod = await node.sharer("web"), make_pod("db", cpu=2000)
    failed = await node.create(pod, make_container(pod, cpu=2000))
    await sleep(1)
    assert node.cpus(web).bit_count() == 6
    await node.stop(failed)
    for method in ("StopContainer", "RemoveContainer", "RemoveContainer", "StartContainer"):
        await node.send(method, pod, failed)
    await sleep(1)
    assert (node.cpus(web), node.agent.engine.ids()) == (0xFF, [web.id])


@virtual
async def test_a_repeated_creation_gets_the_same_answer():
    node = await Scene.begin()
    pod = make_pod("db", cpu=2000)
    db = make_container(pod, cpu=2000)
    first = await node.send("CreateContainer", pod, db)
    assert first
    assert await node.send("CreateContainer", pod, db) == first


@pytest.mark.parametrize("sign", ["removed", "unpopulated", None])
@virtual
async def test_an_init_container_that_has_ended_makes_way_before_its_stop(sign):
    node = await Scene.begin()
    pod = make_pod("job", cpu=5000)
    init = await node.launch(pod, make_container(pod, "init", cpu=5000))
    await sleep(0.01)
    if sign == "removed":
        node.end(init)
    else:
        node.files(init)["cgroup.events"] = f"populated {int(sign is None)}"
    app = await node.launch(pod, make_container(pod, "app", cpu=5000))
    assert exclusive_count(node, app) == (5 if sign else 0)


@virtual
async def test_a_stalled_look_at_a_mate_hardly_delays_a_creation():
    node = await Scene.begin()
    pod = make_pod("shop", cpu=4000)
    await node.launch(pod, make_container(pod, "a", cpu=2000))
    await sleep(1)
    node.stall_once("readings", 60)
    began = now()
    second = await node.create(pod, make_container(pod, "b", cpu=2000))
    assert (now() - began < 0.06, exclusive_count(node, second)) == (True, 2)


@virtual
async def test_a_container_whose_cgroup_vanished_is_reaped():
    node = await Scene.begin()
    web, db = await node.sharer("web"), await node.exclusive("db")
    await sleep(1)
    node.end(db)
    await sleep(5.1)
    assert (node.cpus(web), node.agent.engine.ids()) == (0xFF, [web.id])


@virtual
async def test_a_pod_whose_end_is_never_told_is_forgotten():
    node = await Scene.begin()
    await node.stop(await node.exclusive("db"))
    await sleep(400)
    assert len(node.agent.registry.pods) == 1, "it may be in a crash loop"
    await sleep(300)
    assert node.agent.registry.pods == {}


@virtual
async def test_rules_are_compiled_once_for_a_pod():
    node = await Scene.begin()
    pod = make_pod("shop", qos="Burstable", annotations={"nearfar/affinity": "a: [b]"})
    both = [await node.launch(pod, make_container(pod, name)) for name in "ab"]
    node.disconnect()
    await node.connect()
    first, second = (node.agent.engine.state.containers[each.id].spec.pod for each in both)
    assert first is second


@virtual
async def test_an_adjustment_that_was_lost_is_written_before_the_start():
    node = await Scene.begin()
    node.lose_next_reply = True
    db = await node.exclusive("db")
    assert (db.linux.resources.cpu.cpus, node.cpus(db).bit_count()) == ("", 2)


@virtual
async def test_a_container_listed_without_its_pod_is_kept_off_exclusive_cpus():
    node = await Scene.begin()
    db = await node.exclusive("db")
    node.kill()
    orphan = await node.sharer("orphan")
    del node.pods[orphan.pod_sandbox_id]
    await node.restart()
    assert node.cpus(orphan) == 0xFF & ~node.cpus(db)
    assert node.agent.engine.state.containers[orphan.id].spec.path == "default/orphan/app"


@virtual
async def test_a_reconnection_with_no_newcomer_takes_in_only_what_changed():
    node = await Scene.begin()
    web, db, job = await node.sharer("web"), await node.exclusive("db"), await node.exclusive("job")
    held = node.cpus(db)
    node.disconnect()
    await node.stop(job)
    await node.resize(db, make_resources(3000, 3000))
    node.agent.engine.synchronize = None
    await node.connect()
    await sleep(1)
    assert (node.cpus(db).bit_count(), node.cpus(db) & held) == (3, held)
    assert node.cpus(web) == 0xFF & ~node.cpus(db)


@virtual
async def test_a_bug_in_adoption_still_leaves_everybody_placed(monkeypatch):
    node = await Scene.begin()
    node.disconnect()
    web, db = await node.sharer("web"), await node.exclusive("db")
    synchronize, faults = Engine.synchronize, []
    monkeypatch.setattr(Engine, "synchronize", lambda self, found, now: synchronize(self, found and 1, now))
    node.agent.faults.report = lambda activity, error: faults.append(activity)
    await node.connect()
    await sleep(1)
    assert (faults, node.cpus(db).bit_count(), node.cpus(web) & node.cpus(db)) == (
        ["adopting containers"],
        2,
        0,
    )


@virtual
async def test_a_removal_lets_a_container_join_its_partner_within_two_seconds_under_churn():
    node = await Scene.begin("trustedNamespaces: ['*']")
    at_one = {"nearfar/placement": "'*': {nodeName: numa/1}"}
    db = await node.exclusive("db", 1, labels={"app": "db"}, annotations=at_one)
    blocker = await node.exclusive("blocker", 3, annotations=at_one)
    near = "app: [{scope: {operator: AlwaysTrue}, match: {key: pod/labels/app, operator: In, values: [db]}}]"
    cache = await node.sharer("cache", cpu=1000, annotations={"nearfar/affinity": near})
    await sleep(5)
    assert node.cpus(cache) & 0x0F
    await node.stop(blocker)
    for _ in range(1000):
        await sleep(0.002)
        await node.send("RemoveContainer", api.PodSandbox(), blocker)
    assert node.cpus(cache) == 0xF0 & ~node.cpus(db)


@virtual
async def test_a_rebalancer_that_keeps_failing_is_tried_ever_more_seldom():
    node = await Scene.begin()
    faults = []
    node.agent.faults.report = lambda activity, error: faults.append(activity)
    node.agent.rebalance_loop._rebalancer.step = None
    db = await node.exclusive("db")
    await sleep(100)
    assert (set(faults), len(faults) < 10, exclusive_count(node, db)) == ({"rebalancing"}, True, 2)


@pytest.mark.parametrize("timestamps", [False, True])
@pytest.mark.parametrize("after", ["a reconnection", "a restart", "a lost record"])
@virtual
async def test_an_instance_that_was_never_started_takes_nothing_at_synchronize(after, timestamps):
    """The kubelet replaces a container that it created and did not start, and the runtime lists both."""
    node = await Scene.begin()
    web, pod = await node.sharer("web"), make_pod("db", cpu=2000)

    async def create():
        await sleep(10)
        container = make_container(pod, cpu=2000)
        container.created_at = int(node.agent.clock.now() * 1e9) if timestamps else 0
        return await node.create(pod, container)

    await create()
    db = await node.start(await create())
    await sleep(10)
    before = node.cpus(db), node.cpus(web)
    if after == "a reconnection":
        node.disconnect()
    else:
        node.kill()
    if after == "a lost record":
        node.store.clear()
    await node.connect()
    await sleep(10)
    assert (node.cpus(db), node.cpus(web)) == before


@virtual
async def test_a_successor_that_has_yet_to_start_at_synchronize_gets_its_cpus():
    node = await Scene.begin()
    old = await node.exclusive("db", 5)
    pod = node.pod_of(old)
    new = await node.create(pod, make_container(pod, cpu=5000))
    await node.restart()
    await node.stop(old)
    await node.start(new)
    await sleep(3)
    assert node.agent.engine.assignment(new.id).exclusive == node.cpus(new)


@virtual
async def test_a_stale_cpuset_put_back_while_the_agent_was_away_moves_nobody_else():
    node = await Scene.begin()
    moved = await node.exclusive("moved")
    node.configure("zones: [{cpus: '4-7', taints: [{key: drain, effect: NoExecute}]}]")
    await sleep(5)
    node.configure("")
    db = await node.exclusive("db")
    await sleep(2)
    before = node.cpus(moved), node.cpus(db)
    node.kill()
    await node.resize(moved, make_resources(2000, 2000, 256 * MIB))
    assert node.cpus(moved) == node.cpus(db)
    await node.restart()
    assert (node.cpus(moved), node.cpus(db)) == before


@virtual
async def test_containers_without_names_do_not_replace_each_other():
    """CRI-O takes the name from a label that only the kubelet sets."""
    node = await Scene.begin()
    pod = make_pod("shop", cpu=4000)
    first, second = [await node.launch(pod, make_container(pod, "", cpu=2000)) for _ in range(2)]
    await sleep(10)
    assert node.cpus(first) & node.cpus(second) == 0


@virtual
async def test_a_container_first_heard_of_after_its_start_is_placed():
    """Without the sync lock, its Create and Start can both fall between the listing and the first event."""
    node = await Scene.begin()
    db, pod = await node.exclusive("db"), make_pod("web", qos="Burstable")
    node.skip_next_event = True
    web = await node.create(pod, make_container(pod))
    node.skip_next_event = True
    await node.start(web)
    await sleep(60)
    assert node.cpus(web) == 0xFF & ~node.cpus(db)


@virtual
async def test_no_sharer_is_given_the_cpus_of_a_successor_that_has_yet_to_start():
    """No reply could take them back at its start."""
    node = await Scene.begin("apply: runtime")
    web, old = await node.sharer("web"), await node.exclusive("db", 3)
    pod = node.pod_of(old)
    successor = make_container(pod, cpu=3000)
    successor.created_at = old.created_at + 10**9
    new = await node.create(pod, successor)
    await node.restart()
    await node.stop(old)
    await node.start(new)
    await sleep(30)
    assert node.cpus(new) & node.cpus(web) == 0
