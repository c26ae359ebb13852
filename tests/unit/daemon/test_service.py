"""The whole agent in this process, on real sockets, threads and plain directories."""

import gc
import shutil
import threading

import pytest

from agent.daemon import config_watcher
from agent.daemon.containers.container import TrackedContainer
from agent.engine.profiles import Extensions
from agent.kube import publisher
from agent.kube.access import find_access
from agent.kube.fingerprint import fingerprint_of
from nri_proto.generated import nri_pb2 as api
from tests.support.apiserver import FakeApiServer, node_object, pod_object
from tests.support.files import write_whole
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.support.runtime import CallFailed
from tests.unit.daemon.rig import ALL, MACHINE, NOWHERE, PATIENT, WatchedTree, eventually
from topology.cpuset import format_list, parse_list


@pytest.mark.parametrize("driver", ["cgroupfs", "systemd"])
async def test_a_sharer_makes_way_and_gets_the_cpus_back(rig, driver):
    await rig.start()
    web = await rig.sharer("web", driver=driver)
    assert rig.runtime.cpuset(web) == (ALL, "0-1")
    db = await rig.exclusive("db", driver=driver)
    assert rig.cpus(web) == 0xFF & ~rig.cpus(db)
    await rig.runtime.stop(db)
    await eventually(lambda: rig.cpus(web) == 0xFF)


async def test_neighbours_get_no_runtime_updates(rig):
    await rig.start()
    await rig.sharer("gpu-job")
    await rig.runtime.remove(await rig.exclusive("db"))
    await rig.restart()
    assert rig.runtime.updates == []
    assert [connection.requests for connection in rig.runtime.links] == [["RegisterPlugin"]] * 2


async def test_a_refusal_fails_only_that_creation(rig):
    await rig.start()
    with pytest.raises(CallFailed, match="numa"):
        await rig.exclusive("picky", annotations=NOWHERE)
    assert [each.pod for each in rig.status().refused] == ["picky"]
    assert rig.cpus(await rig.sharer("web")) == 0xFF


@pytest.mark.parametrize("record", ["kept", "lost", "damaged"])
async def test_a_restart_adopts_and_writes_nothing(rig, record):
    await rig.start()
    containers = [await rig.sharer("web"), await rig.exclusive("db"), await rig.exclusive("cache", 1)]
    await rig.settled()
    before = [rig.runtime.cpuset(each) for each in containers]
    await rig.stop()
    if record == "lost":
        (rig.state / "record.json").unlink()
    elif record == "damaged":
        (rig.state / "record.json").write_text('{"format": 1, "placements": {"a')
    tree = WatchedTree(rig.cgroup_root)
    await rig.start(tree)
    await rig.settled()
    assert [(each.cpus, each.mems) for each in map(rig.report, containers)] == before
    assert (tree.writes, rig.runtime.updates) == ([], [])
    assert rig.report(containers[1]).mode == "exclusive"


async def test_a_record_from_a_smaller_machine_is_only_a_hint(rig):
    rig.set_machine("sockets=1,cores=2,threads=2,memory=4Gi")
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    held = rig.cpus(db)
    await rig.stop()
    rig.set_machine(MACHINE)
    await rig.start()
    await eventually(lambda: rig.cpus(web) == 0xFF & ~held)
    assert rig.cpus(db) == held


async def test_pods_that_started_unseen_are_placed_at_synchronize(rig):
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    assert rig.runtime.cpuset(db) == ("", "")
    async with rig.runtime.lock:
        await rig.spawn().assembled.wait()
        await eventually(lambda: rig.runtime.links)
        assert not rig.status().agent.ready
    await rig.ready()
    await eventually(lambda: rig.cpus(db).bit_count() == 2 and rig.cpus(web) == 0xFF & ~rig.cpus(db))
    await rig.runtime.shut_down()
    await eventually(lambda: not rig.status().agent.ready)


async def test_a_stalled_write_holds_up_neither_synchronize_nor_others(rig):
    stuck, web, db = await rig.sharer("stuck"), await rig.sharer("web"), await rig.exclusive("db")
    tree = WatchedTree(rig.cgroup_root)
    tree.stalls = lambda parts, name: parts[-1] == stuck.id
    await rig.start(tree)
    await eventually(lambda: rig.cpus(db).bit_count() == 2 and rig.cpus(web) == 0xFF & ~rig.cpus(db))
    assert rig.cpus(await rig.sharer("late")) == rig.cpus(web)
    assert rig.cpus(stuck) == 0xFF
    tree.resume.set()
    await eventually(lambda: rig.cpus(stuck) == rig.cpus(web))


async def test_drift_is_repaired(rig):
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    before = rig.runtime.cpuset(web), rig.runtime.cpuset(db)
    write_whole(rig.runtime.cgroup(web) / "cpuset.cpus", ALL)
    write_whole(rig.runtime.cgroup(db) / "cpuset.mems", "1\n")
    await eventually(lambda: (rig.runtime.cpuset(web), rig.runtime.cpuset(db)) == before)


async def test_a_resize_grows_around_the_cpus_and_names_the_container(rig):
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    before = rig.cpus(db)
    (update,) = (await rig.runtime.resize(db, make_resources(3000, 3000))).update
    after = parse_list(update.linux.resources.cpu.cpus)
    assert (update.container_id, after.bit_count(), after & before) == (db.id, 3, before)
    (update,) = (await rig.runtime.resize(web, make_resources(200))).update
    assert parse_list(update.linux.resources.cpu.cpus) == 0xFF & ~after, "not the stale one of its creation"


async def test_a_static_kubelet_is_not_fought(rig):
    await rig.start()
    checkpoint = rig.folder / "kubelet/cpu_manager_state"
    checkpoint.parent.mkdir()
    write_whole(checkpoint, '{"policyName": "static"}')
    await eventually(lambda: rig.status().agent.apply == "observe")
    assert "static policy" in rig.status().agent.apply_reason
    pod = make_pod("db", cpu=2000)
    db = await rig.runtime.launch(pod, make_container(pod, cpu=2000, cpus="6-7"))
    await rig.runtime.resize(db, make_resources(cpus="4-5"))
    assert (await rig.service.status_source.release()).containers == 0
    assert (rig.runtime.cpuset(db), rig.runtime.updates) == (("4-5", ""), [])


async def test_observing_decides_but_changes_nothing_until_it_is_switched_off(rig):
    rig.configure("apply: observe")
    await rig.start()
    db, picky = await rig.exclusive("db"), await rig.sharer("picky", annotations=NOWHERE)
    planned = rig.report(db).exclusive
    assert (rig.runtime.cpuset(db), rig.runtime.cpuset(picky), len(db.mounts)) == (("", ""), ("", ""), 7)
    rig.configure("")
    await eventually(lambda: rig.runtime.cpuset(db)[0] == planned and not rig.cpus(picky) & rig.cpus(db))


async def test_without_cgroup_v2_updates_ride_on_replies(rig):
    (rig.cgroup_root / "cgroup.controllers").unlink()
    await rig.start()
    assert (rig.status().agent.apply, "not a cgroup v2" in rig.status().agent.apply_reason) == (
        "runtime",
        True,
    )
    web, db = await rig.sharer("web"), await rig.exclusive("db")
    await rig.sharer("other")
    (update,) = rig.runtime.updates
    assert (update.container_id, update.linux.resources.cpu.cpus) == (
        web.id,
        format_list(0xFF & ~rig.cpus(db)),
    )


async def test_a_second_agent_waits_and_takes_over(rig, monkeypatch):
    monkeypatch.setattr(config_watcher, "POLL_SECONDS", 1000)
    await rig.start()
    db = await rig.exclusive("db")
    held = rig.runtime.cpuset(db)
    second = rig.spawn()
    await rig.sharer("web")
    assert (second.assembled.is_set(), len(rig.runtime.links)) == (False, 1)
    rig.configure("reserved: {strict: true}")
    await rig.stop()
    await rig.ready()
    assert second.core.engine.settings.reserved.strict, "it starts from the file as it is now"
    assert (rig.report(db).cpus, rig.report(db).mems) == held
    assert (rig.state / "status.sock").is_socket()


async def test_a_configmap_swap_is_followed_and_a_bad_one_is_shown(rig):
    mounted = rig.folder / "configmap"

    def publish(version, text):
        (mounted / version).mkdir(parents=True)
        (mounted / version / "config.yaml").write_text(PATIENT + text)
        (mounted / "..next").symlink_to(version)
        (mounted / "..next").replace(mounted / "..data")

    publish("1", "")
    (mounted / "config.yaml").symlink_to("..data/config.yaml")
    await rig.start(config=mounted / "config.yaml")
    web = await rig.sharer("web")
    publish("2", "reserved: {cpus: '0-1', strict: true}")
    await eventually(lambda: rig.runtime.cpuset(web)[0] == "2-7")
    publish("3", "resreved: {}")
    (warning,) = await eventually(lambda: rig.status().warnings)
    assert "line 3" in warning
    assert rig.status().reserved == "0-1"
    shutil.rmtree(mounted / "3")
    await eventually(lambda: "No such file" in rig.status().warnings[0])
    publish("4", "")
    await eventually(lambda: rig.runtime.cpuset(web)[0] == ALL and not rig.status().warnings)


async def test_hotplug_replaces_a_lost_cpu_and_uses_new_ones(rig):
    await rig.start()
    web, db = await rig.sharer("web"), await rig.exclusive("db", 1)
    lost = rig.cpus(db)
    rig.set_machine(f"{MACHINE},offline={format_list(lost)}")
    await eventually(lambda: rig.cpus(db) != lost and rig.cpus(web) == 0xFF & ~lost & ~rig.cpus(db))
    rig.set_machine(MACHINE)
    await eventually(lambda: rig.cpus(web) == 0xFF & ~rig.cpus(db))


async def test_a_failed_synchronize_is_tried_again(rig, monkeypatch):
    monkeypatch.setattr("agent.daemon.runtime.connection.FIRST_PAUSE_SECONDS", 0.01)
    db = await rig.exclusive("db")
    with monkeypatch.context() as broken:
        broken.setattr("agent.daemon.runtime.plugin.list_containers", None)
        rig.spawn()
        await eventually(lambda: len(rig.runtime.links) > 1)
    await eventually(lambda: rig.cpus(db).bit_count() == 2)


async def test_a_fault_in_the_device_search_costs_only_the_hints(rig, monkeypatch, logs):
    await rig.start()
    monkeypatch.setattr("agent.devices.resolver.DeviceResolver.resolve", None)
    assert rig.cpus(await rig.exclusive("db")).bit_count() == 2
    assert [entry["during"] for entry in logs if "during" in entry] == ["finding a container's devices"]


@pytest.mark.parametrize("during", ["CreateContainer", "Synchronize"])
async def test_a_scorer_that_hangs_blocks_nothing(rig, monkeypatch, logs, during):
    def hang(container, zone):
        threading.Event().wait()

    monkeypatch.setattr(
        config_watcher, "load_extensions", lambda settings: Extensions(scorers={"hang": hang})
    )
    monkeypatch.setattr("agent.daemon.system.faults.EXTENSION_SECONDS", 0.02)
    rig.configure("profiles: {spread: {scorers: {hang: 1}}}")
    if during == "CreateContainer":
        await rig.start()
    db = await rig.exclusive("db")
    if during == "Synchronize":
        await rig.start()
    assert rig.report(db).cpus
    assert any(entry["event"] == "fault" and "hang raised Overrun" in entry["reason"] for entry in logs)


async def test_the_cluster_gives_priorities_and_labels_and_may_stall(rig):
    rig.configure("overrides: [{nodeSelector: {pool: db}, reserved: {cpus: '7'}}]")
    async with FakeApiServer() as server:
        server.put(node_object(labels={"pool": "db"}))
        for name, priority in (("low", 1), ("high", 100)):
            server.put(pod_object(name, make_pod(name).uid, priority=priority))
        server.write_kubeconfig(rig.folder / "kubeconfig")
        access = find_access(rig.folder / "kubeconfig", "node-a", {})
        await rig.start(access=access)
        low = await rig.exclusive("low", 5)
        await eventually(lambda: rig.report(low).priority == 1 and rig.status().reserved == "7")
        high = await rig.exclusive("high", 5)
        await eventually(lambda: (rig.report(high).mode, rig.report(low).mode) == ("exclusive", "waiting"))
        await eventually(lambda: any("low" in each["metadata"]["name"] for each in server.objects("events")))
        server.stalled = True
        assert rig.cpus(await rig.sharer("unknown")) == 0xFF & ~rig.cpus(high)
    await rig.restart()
    assert rig.status().reserved == "7", "the node's labels outlast the API server"


async def test_the_node_placement_follows_pods_refusals_and_the_agent_itself(rig, monkeypatch):
    monkeypatch.setattr(publisher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    rig.configure("kubernetes: {nodePlacement: true, waitSeconds: 0}")
    async with FakeApiServer() as server:

        def shows(test):
            return eventually(lambda: any(map(test, server.objects("nodeplacements"))))

        await rig.start(access=find_access(server.write_kubeconfig(rig.folder / "kubeconfig"), "node-a", {}))
        await rig.exclusive("db")
        await shows(lambda x: x["pods"] == [make_pod("db").uid] and x["summary"]["freeCpus"] == 5)
        with pytest.raises(CallFailed):
            await rig.exclusive("picky", annotations=NOWHERE)
        await shows(
            lambda x: [(each["pod"], each["kind"]) for each in x["problems"]] == [("picky", "refused")]
        )
        await rig.runtime.remove_pod(next(x for x in rig.runtime.pods.values() if x.name == "picky"))
        await shows(lambda x: not x["problems"])
        await rig.stop()
        assert [x["agent"]["state"] for x in server.objects("nodeplacements")] == ["stopped"]


async def test_the_fingerprint_waits_for_the_runtime_and_the_owner_hears_of_the_place(rig, monkeypatch):
    monkeypatch.setattr(publisher, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(publisher, "REST_SECONDS", 0)
    rig.configure("kubernetes: {placedEvents: true}")
    async with FakeApiServer() as server:

        def fingerprints():
            objects = server.objects("noderesourcetopologies")
            return [
                {x["name"]: x["value"] for x in each["attributes"]}.get("nodeTopologyPodsFingerprint")
                for each in objects
            ]

        server.put(pod_object("db", make_pod("db").uid) | {"status": {"phase": "Running"}})
        await rig.start(access=find_access(server.write_kubeconfig(rig.folder / "kubeconfig"), "node-a", {}))
        await eventually(lambda: fingerprints() == [None])
        db = await rig.exclusive("db")
        await eventually(lambda: fingerprints() == [fingerprint_of([("default", "db")])])
        await eventually(lambda: server.objects("events"))
        assert [x["reason"] for x in server.objects("events")] == ["Placed"]
        assert server.objects("events")[0]["message"].endswith(f"(CPUs {rig.report(db).cpus})")


async def test_a_container_whose_creation_was_missed_is_placed_at_its_start(rig):
    await rig.start()
    db = await rig.exclusive("db")
    pod = make_pod("missed", qos="Burstable", annotations=NOWHERE)
    missed = make_container(pod)
    missed.state = api.CONTAINER_CREATED
    rig.runtime.pods[pod.id], rig.runtime.containers[missed.id] = pod, missed
    await rig.runtime.start(missed)
    await eventually(lambda: not rig.cpus(missed) & rig.cpus(db))
    assert [rule.met for rule in rig.report(missed).rules] == [False]


async def test_containers_that_have_gone_are_freed_without_the_collector(rig):
    """Full collections are rare, and until one came a cycle would hold their memory and descriptors."""
    await rig.start()
    gc.disable()
    try:
        for container in [await rig.sharer("gone-web"), await rig.exclusive("gone-db")]:
            await rig.settled()
            await rig.runtime.remove_pod(rig.runtime.pods[container.pod_sandbox_id])

        def are_freed():
            containers = (each for each in gc.get_objects() if type(each) is TrackedContainer)
            return not any(each.spec.pod.name.startswith("gone-") for each in containers)

        await eventually(are_freed)
    finally:
        gc.enable()
