from collections import Counter

import pytest
from msgspec.structs import replace

from agent.engine.outcomes import NoticeKind
from agent.kube import events
from agent.kube.events import Backlog, Recorder
from tests.support.apiserver import pod_object
from tests.unit.kube.harness import notice, running, started, until


def drain(backlog, now):
    """The series that may go by `now`, in order."""
    sent = []
    while (turn := backlog.next(now)) and turn[0] <= now:
        backlog.done(turn[1], turn[1].count, now)
        sent.append(turn[1])
    return sent


def placed(reason="2 exclusive CPUs in numa/0", **fields):
    return notice(reason, NoticeKind.PLACED, after="2-3", **fields)


def test_every_notice_has_a_reason():
    assert set(NoticeKind) == set(events.REASONS)


def test_placements_leave_half_of_each_burst_to_warnings():
    backlog = Backlog()
    for number in range(100):
        backlog.add(placed(pod=f"pod-{number}"))
    assert len(drain(backlog, 0)) == 13
    for number in range(20):
        backlog.add(notice(pod=f"bad-{number}"))
    assert [len(drain(backlog, now)) for now in (0, 8, 9)] == [12, 8, 0]
    assert len(drain(backlog, 21)) == 1

    backlog = Backlog()
    for number in range(8):
        backlog.add(placed(f"place {number}"))
    assert len(drain(backlog, 0)) == 5
    for number in range(8):
        backlog.add(notice(f"reason {number}"))
    assert [series.is_routine for series in drain(backlog, 0)] == [False] * 5


def test_placements_push_no_warning_out_of_the_backlog_and_go_after_it():
    backlog = Backlog()
    backlog.add(placed(pod="first"))
    backlog.add(notice())
    for number in range(1000):
        backlog.add(placed(f"place {number}"))
    for number in range(1000):
        backlog.add(placed(pod=f"pod-{number}"))
    assert drain(backlog, 0)[0].message == "app: no room"


def test_warnings_that_were_sent_do_not_keep_placements_out():
    backlog = Backlog()
    for number in range(events.MOST_PODS):
        backlog.add(notice(pod=f"bad-{number}"))
        drain(backlog, number)
    backlog.add(placed())
    assert [series.is_routine for series in drain(backlog, 1000)] == [True]


async def test_a_placement_is_an_event_if_asked_for(server, access):
    async with started(access, placed_events=True) as cluster:
        cluster.record([placed()])
        [event] = await until(lambda: server.objects("events"))
    assert (event["type"], event["reason"]) == ("Normal", "Placed")
    assert event["message"] == "app: 2 exclusive CPUs in numa/0 (CPUs 2-3)"


@pytest.mark.parametrize("more", [{}, {"restartPolicy": "Always"}])
async def test_an_event_names_an_init_container_or_a_sidecar_as_such(server, access, more):
    server.put(pod_object("web", initContainers=[{"name": "app", **more}], containers=[{"name": "main"}]))
    async with started(access) as cluster:
        cluster.record([notice()])
        [event] = await until(lambda: server.objects("events"))
    assert event["involvedObject"]["fieldPath"] == "spec.initContainers{app}"


def test_repeats_are_counted_and_written_once_a_minute():
    backlog = Backlog()
    backlog.add(notice())
    assert len(drain(backlog, 0)) == 1
    for at in range(1, 50):
        backlog.add(notice(at=at))
    assert drain(backlog, 59) == []
    assert [(series.count, series.first_at, series.last_at) for series in drain(backlog, 60)] == [(50, 0, 49)]
    assert backlog.next(60) is None


def test_a_noisy_pod_is_slowed_and_silences_nobody():
    backlog = Backlog()
    for number in range(1000):
        backlog.add(notice(f"reason {number}", pod="noisy"))
    backlog.add(notice(pod="quiet"))
    assert [series.notice.pod for series in drain(backlog, 0)] == ["noisy", "quiet", *["noisy"] * 9]
    assert len(drain(backlog, events.POD_SECONDS)) == 1
    assert [series.message for series in drain(backlog, 1e6)] == ["app: reason 999"]


def test_a_node_writes_a_burst_and_then_one_a_second_from_a_bounded_backlog():
    backlog = Backlog()
    for number in range(5000):
        backlog.add(notice(pod=f"pod-{number}"))
    written = [len(drain(backlog, now)) for now in range(1000)]
    assert written[:3] == [25, 1, 1]
    assert sum(written) == events.MOST_PODS


async def test_an_event_names_its_pod_and_container(server, access):
    async with started(access) as cluster:
        moved = notice("to be near\x1b[31m db", NoticeKind.MOVED, at=86400.5, before="0-3", after="4-7")
        cluster.record([notice(kind=NoticeKind.PLACED), moved])
        [event] = await until(lambda: server.objects("events"))
    assert event["involvedObject"] == {
        "apiVersion": "v1",
        "kind": "Pod",
        "namespace": "default",
        "name": "web",
        "uid": "uid-web",
        "fieldPath": "spec.containers{app}",
    }
    assert (event["type"], event["reason"], event["count"]) == ("Normal", "Moved", 1)
    assert event["message"] == r"app: to be near\x1b[31m db (CPUs 0-3 -> 4-7)"
    assert event["lastTimestamp"] == "1970-01-02T00:00:00Z"
    assert event["source"] == {"component": "nearfar", "host": "node-a"}


async def test_long_names_and_reasons_fit(server, access):
    async with started(access) as cluster:
        cluster.record([notice("x" * 5000, pod="a" * 199 + "-" + "b" * 53)])
        [event] = await until(lambda: server.objects("events"))
    assert event["metadata"]["name"].startswith("a" * 199 + ".")
    assert len(event["message"]) == 1000


async def test_a_restarted_agent_does_not_repeat_an_event(server, access):
    for at in (0, 60):
        async with started(access) as cluster:
            cluster.record([notice(at=at)])
            await until(lambda at=at: len(server.called("events", "create", "patch")) == (3 if at else 1))
    assert [event["lastTimestamp"] for event in server.objects("events")] == ["1970-01-01T00:01:00Z"]


@pytest.mark.parametrize("expired", [False, True])
async def test_a_repeat_raises_the_count(server, api, expired):
    clock = [0]
    recorder = Recorder(api, "node-a", lambda: clock[0])
    async with running(recorder.run()):
        recorder.record(notice())
        [event] = await until(lambda: server.objects("events"))
        recorder.record(notice("another, so that the first is known to be done"))
        await until(lambda: len(server.objects("events")) == 2)
        if expired:
            server.delete(event)
        clock[0] = 1000
        recorder.record(notice())
        recorder.record(notice())
        await until(lambda: Counter(event["count"] for event in server.objects("events")) == {1: 1, 3: 1})


async def test_events_wait_for_a_server_that_is_away(server, access):
    async with started(access) as cluster:
        await server.stop()
        cluster.record([notice()])
        await until(lambda: any("cannot write Events: no answer" in line for line in cluster.warnings()))
        await server.start()
        await until(lambda: server.objects("events") and not cluster.warnings())


async def test_an_event_that_always_fails_holds_up_no_other_pod(server, access):
    server.refusals["events", "broken"] = 500
    async with started(access) as cluster:
        cluster.record([replace(notice(pod="first"), namespace="broken"), notice(pod="second")])
        [event] = await until(lambda: server.objects("events"))
    assert event["involvedObject"]["name"] == "second"


async def test_a_refused_event_is_dropped_with_a_warning(server, access):
    server.refusals["events"] = 403
    async with started(access) as cluster:
        cluster.record([notice("first")])
        assert await until(cluster.warnings) == [
            "cannot write Events: the API server answered 403: events is refused"
        ]
        server.refusals.clear()
        cluster.record([notice("second")])
        await until(lambda: not cluster.warnings())
    assert [event["message"] for event in server.objects("events")] == ["app: second"]
