import asyncio
from unittest.mock import Mock

import pytest

from agent.config.model import Kubernetes
from agent.kube import watch
from agent.kube.cluster import PENDING, Cluster
from agent.workload.model import PodInfo, Resources
from tests.support.apiserver import budget_object, node_object, pod_object
from tests.unit.kube.harness import Heard, notice, running, started, until

WEB = {"app": "web"}


def watching(server, count=1):
    return until(lambda: len(server.called("pods", "watch")) >= count)


def priority_is(cluster, name, priority):
    return until(lambda: cluster.info(f"uid-{name}").priority == priority)


async def test_a_pod_becomes_a_pod_info(server, access):
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web-5d9c", "controller": True}]}
    resources = {"requests": {"cpu": "1001m", "memory": "1Ki"}, "limits": {"cpu": "2", "memory": "2Ki"}}
    spec = {
        "priority": 7,
        "preemptionPolicy": "Never",
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "initContainers": [{"name": "setup"}, {"name": "proxy", "restartPolicy": "Always"}],
        "containers": [{"name": "app", "resources": resources}],
    }
    server.put(pod_object("web", labels=WEB, metadata=owner, **spec))
    server.put(pod_object("elsewhere", node="node-b"))
    server.put(budget_object("keep", {"matchLabels": WEB}, 1))
    async with started(access) as cluster:
        assert cluster.info("uid-web") == PodInfo(
            priority=7,
            preempts=False,
            owner="ReplicaSet/web-5d9c",
            local_storage=True,
            budgets=("default/keep",),
            containers={"proxy": Resources(), "app": Resources(1001, 2000, 1024, 2048)},
        )
        assert cluster.info("uid-elsewhere") == PENDING


async def test_only_a_change_of_pod_info_is_announced(server, access):
    heard = Heard()
    async with started(access, heard) as cluster:
        pod = server.put(pod_object("web"))
        server.put(pod | {"status": {"phase": "Running"}})
        server.put(pod_object("web", priority=5))
        await priority_is(cluster, "web", 5)
    assert [(uid, info.priority) for uid, info in heard.pod_infos] == [("uid-web", 0), ("uid-web", 5)]


@pytest.mark.parametrize("end", ["deleted", "Succeeded", "Failed"])
async def test_a_pod_that_has_ended_is_forgotten(server, access, end):
    pod = server.put(pod_object("job"))
    async with started(access) as cluster:
        assert not cluster.info("uid-job").pending
        server.delete(pod) if end == "deleted" else server.put(pod | {"status": {"phase": end}})
        await until(lambda: cluster.info("uid-job").pending)


async def test_a_static_pod_is_known_by_the_uid_that_the_runtime_sees(server, access):
    def mirror(name, of, priority):
        metadata = {
            "annotations": {"kubernetes.io/config.mirror": of},
            "ownerReferences": [{"kind": "Node", "name": "node-a", "controller": True}],
        }
        server.put(pod_object(name, metadata=metadata, priority=priority))

    mirror("etcd", "0f" * 16, 2000)
    server.put(pod_object("db", priority=100))
    mirror("impostor", "uid-db", -5)
    async with started(access) as cluster:
        assert cluster.info("0f" * 16).priority == 2000
        assert cluster.info("uid-db").priority == 100


@pytest.mark.parametrize("order", [1, -1], ids=["impostor last", "impostor first"])
async def test_a_pod_that_poses_as_a_mirror_cannot_lower_a_static_pods_priority(server, access, order):
    static = "0f" * 16
    metadata = {"annotations": {"kubernetes.io/config.mirror": static}}
    impostor = pod_object("impostor", labels=WEB, metadata=metadata, priority=-5)
    heard = Heard()
    async with started(access, heard) as cluster:
        for pod in [pod_object("etcd", metadata=metadata, priority=2000), impostor][::order]:
            server.put(pod)
        server.put(pod_object("first", priority=1))
        await priority_is(cluster, "first", 1)
        assert cluster.info(static).priority == 2000
        server.put(budget_object("keep", {}, 1))
        await until(lambda: cluster.info(static).budgets)
        server.delete(impostor)
        server.put(pod_object("second", priority=1))
        await priority_is(cluster, "second", 1)
        assert cluster.info(static).priority == 2000
    announced = [info.priority for uid, info in heard.pod_infos if uid == static]
    assert announced[announced.index(2000) :] == [2000, 2000]


async def test_one_unreadable_pod_does_not_hide_the_others(server, access):
    server.put(
        pod_object("odd", priority=3, containers=[{"name": "a", "resources": {"limits": {"cpu": "x"}}}])
    )
    server.put(pod_object("web", priority=1))
    async with started(access) as cluster:
        assert cluster.info("uid-web").priority == 1
        assert cluster.warnings() == []


@pytest.mark.parametrize(
    ("selector", "namespace", "selected"),
    [
        pytest.param({"matchLabels": WEB}, "default", True, id="labels"),
        pytest.param({"matchLabels": WEB}, "other", False, id="another namespace"),
        pytest.param({"matchLabels": {"app": "db"}}, "default", False, id="other labels"),
        pytest.param(
            {"matchExpressions": [{"key": "app", "operator": "Exists"}]}, "default", True, id="exists"
        ),
        pytest.param({}, "default", True, id="empty selects all"),
        pytest.param(None, "default", False, id="absent selects none"),
    ],
)
async def test_which_budgets_count(server, access, selector, namespace, selected):
    server.put(pod_object("web", labels=WEB))
    server.put(budget_object("keep", selector, 2, namespace))
    heard = Heard()
    async with started(access, heard) as cluster:
        assert cluster.info("uid-web").budgets == (("default/keep",) if selected else ())
    assert heard.budgets == ([{"default/keep": 2}] if selected else [])


async def test_budgets_are_followed(server, access):
    server.put(pod_object("web", labels=WEB))
    heard = Heard()
    async with started(access, heard) as cluster:
        server.put(budget_object("keep", {"matchLabels": WEB}, 1))
        server.put(budget_object("unrelated", {"matchLabels": {"app": "db"}}, 1))
        server.delete(server.put(budget_object("keep", {"matchLabels": WEB}, 0)))
        await until(lambda: len(heard.budgets) == 3)
        assert heard.budgets == [{"default/keep": 1}, {"default/keep": 0}, {}]
        assert cluster.info("uid-web").budgets == ()


async def test_budgets_follow_labels_and_selectors(server, access):
    server.put(budget_object("keep", {"matchLabels": WEB}, 1))
    server.put(pod_object("web"))
    heard = Heard()
    async with started(access, heard) as cluster:
        server.put(pod_object("web", labels=WEB))
        await until(lambda: cluster.info("uid-web").budgets == ("default/keep",))
        server.put(budget_object("keep", {"matchLabels": {"app": "db"}}, 1))
        await until(lambda: cluster.info("uid-web").budgets == ())
    assert heard.budgets == [{"default/keep": 1}, {}]
    assert [info.budgets for _, info in heard.pod_infos] == [(), ("default/keep",), ()]


async def test_the_nodes_labels_are_followed(server, access):
    server.put(node_object(labels={"pool": "a"}))
    heard = Heard()
    async with started(access, heard):
        assert heard.labels == [{"pool": "a"}]
        server.put(node_object("node-b", {"pool": "other"}))
        server.put(node_object(labels={"pool": "a"}))
        server.put(node_object(labels={"pool": "b"}))
        await until(lambda: {"pool": "b"} in heard.labels)
    assert heard.labels == [{"pool": "a"}, {"pool": "b"}]


async def test_a_lookup_ends_when_the_pod_arrives(server, access):
    async with started(access) as cluster:
        lookup = asyncio.create_task(cluster.wait_for_pod_info("uid-web"))
        await asyncio.sleep(0)
        assert not lookup.done()
        server.put(pod_object("web", priority=9))
        assert (await lookup).priority == 9


async def test_a_lookup_gives_up_at_its_deadline_and_waits_once_for_a_pod(server, access):
    heard = Heard()
    async with started(access, heard, wait_seconds=0.001) as cluster:
        assert await cluster.wait_for_pod_info("uid-web") == PENDING
        cluster.configure(Kubernetes(wait_seconds=3600))
        assert await cluster.wait_for_pod_info("uid-web") == PENDING
        server.put(pod_object("web", priority=9))
        [(uid, info)] = await until(lambda: heard.pod_infos)
        assert (uid, info.priority, info.pending) == ("uid-web", 9, False)


async def test_a_stalled_server_holds_up_nothing(server, access):
    server.stalled = True
    cluster = Cluster(access, Kubernetes(wait_seconds=0.001), heard := Heard())
    async with running(cluster.run()):
        await cluster.warm_up(0.001)
        await until(lambda: len(server.calls) == 3)
        cluster.record([notice()])
        assert await cluster.wait_for_pod_info("uid-web") == PENDING
        assert heard.labels == []


async def test_nobody_waits_for_a_server_that_is_away(server, access):
    server.put(pod_object("known", priority=4))
    async with started(access) as cluster:
        lookup = asyncio.create_task(cluster.wait_for_pod_info("uid-first"))
        await asyncio.sleep(0)
        await watching(server)
        await server.stop()
        assert await lookup == PENDING
        assert await cluster.wait_for_pod_info("uid-second") == PENDING
        assert cluster.info("uid-known").priority == 4
        server.put(pod_object("second", priority=2))
        await server.start()
        await priority_is(cluster, "second", 2)
        await until(lambda: not cluster.warnings())
    assert len(server.called("pods", "list")) == 1


async def test_nobody_waits_for_a_server_that_refuses(server, access):
    server.refusals["pods"] = 403
    async with started(access) as cluster:
        assert await cluster.wait_for_pod_info("uid-web") == PENDING
        assert cluster.warnings() == ["cannot watch pods: the API server answered 403: pods is refused"]


async def test_what_was_missed_is_found_by_a_new_list(server, access):
    gone = server.put(pod_object("gone"))
    async with started(access) as cluster:
        await watching(server)
        await server.stop()
        server.delete(gone)
        server.put(pod_object("new", priority=1))
        server.compact()
        await server.start()
        await priority_is(cluster, "new", 1)
        await until(lambda: cluster.info("uid-gone").pending)
    assert [call.query.get("resourceVersion") for call in server.called("pods", "list")] == ["0", "2"]
    assert server.etcd_reads == 0


async def test_a_server_without_a_cache_is_read_in_pages(server, access, monkeypatch):
    monkeypatch.setattr(watch, "PAGE_SIZE", 2)
    server.cached = False
    for number in range(5):
        server.put(pod_object(f"web-{number}", priority=number))
    async with started(access) as cluster:
        assert [cluster.info(f"uid-web-{number}").priority for number in range(5)] == [0, 1, 2, 3, 4]
    assert [call.query.get("continue") for call in server.called("pods", "list")] == [None, "2", "4"]


async def test_a_server_that_was_restored_from_a_backup_is_read_afresh(server, access):
    async with started(access):
        await watching(server)
        for line in (
            b'{"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": "77"}}}',
            b'{"type": "ERROR", "object": {"code": 504, "message": "Timeout: Too large resource version"}}',
        ):
            server.send_to_watchers("pods", line + b"\n")
        await watching(server, 2)
    lists = [(x.query.get("resourceVersion"), x.query.get("limit")) for x in server.called("pods", "list")]
    assert lists == [("0", "500"), ("77", None), (None, "500")]
    assert server.called("pods", "watch")[1].query["resourceVersion"] == "1"


@pytest.mark.parametrize("status", [429, 500, 504])
async def test_an_overloaded_server_is_not_asked_for_a_new_list(server, access, status):
    async with started(access):
        await watching(server)
        server.send_to_watchers("pods", b'{"type": "ERROR", "object": {"code": %d}}\n' % status)
        await watching(server, 2)
    assert len(server.called("pods", "list")) == 1


async def test_a_bookmark_is_where_the_next_watch_starts(server, access):
    async with started(access):
        await watching(server)
        for piece in (b'{"type": "BOOKMARK", "object": {"metadata": ', b'{"resourceVersion": "77"}}}\n'):
            server.send_to_watchers("pods", piece)
        server.send_to_watchers("pods", b'{"type": "ERROR", "object": {"code": 500}}\n')
        await watching(server, 2)
    assert server.called("pods", "watch")[1].query["resourceVersion"] == "77"


async def test_nonsense_on_the_wire_leads_to_a_new_list(server, access):
    async with started(access) as cluster:
        await watching(server)
        server.send_to_watchers("pods", b"<html>\n")
        server.put(pod_object("web", priority=1))
        await priority_is(cluster, "web", 1)
    assert len(server.called("pods", "list")) == 2


async def test_a_fault_in_the_listener_does_not_end_the_watch(server, access):
    class Faulty(Heard):
        def pod_info_changed(self, uid, info):
            if uid == "uid-bad":
                raise RuntimeError("a bug")

    async with started(access, Faulty()) as cluster:
        server.put(pod_object("bad"))
        server.put(pod_object("good", priority=1))
        await priority_is(cluster, "good", 1)


async def test_priorities_can_be_switched_off_and_on(server, access):
    server.put(pod_object("web", priority=3))
    heard = Heard()
    async with started(access, heard, priorities=False) as cluster:
        assert await cluster.wait_for_pod_info("uid-web") == PodInfo()
        assert server.called("pods", "list") == []
        cluster.configure(Kubernetes())
        await priority_is(cluster, "web", 3)
        cluster.configure(Kubernetes(priorities=False))
        assert heard.pod_infos[-1] == ("uid-web", PodInfo())


async def test_a_watch_that_has_gone_quiet_is_made_anew_when_woken(server, api, monkeypatch):
    store = Mock()
    nodes = watch.Watch(api, "nodes", "/api/v1/nodes", {}, store, key_of=watch.by_name)
    async with running(nodes.run()):
        await until(lambda: server.called("nodes", "watch"))
        server.mute_watchers()
        server.put(node_object("unheard"))
        monkeypatch.setattr(watch, "_STEADY_SECONDS", 0)
        await until(lambda: len(server.called("nodes", "watch")) > 1 or nodes.wake())
        await until(lambda: store.put.call_args.args[0] == "unheard")
    assert len(server.called("nodes", "list")) == 1
