"""What the agent says while it does not place, and what it does with a bad file or a bad reading."""

import json

import pytest

from agent.cli.views.explanation import explanation_lines
from agent.cli.views.page import Page
from agent.status.metrics import Metrics
from tests.support.files import write_whole
from tests.support.kubelet import GIB, make_container, make_pod
from tests.unit.daemon.rig import NOWHERE, WatchedTree, eventually


def scraped(rig):
    return b"".join(Metrics().render_in_parts(rig.status(), 0)).decode()


def explained(rig, pod):
    explanation = rig.service.status_source.explain("default", pod, "app")
    return next(explanation_lines(explanation, Page(200))).plain


async def test_an_observer_says_would_until_it_places(rig):
    rig.configure("apply: observe")
    await rig.start()
    await rig.exclusive("db")
    await rig.sharer("picky", annotations=NOWHERE)
    assert explained(rig, "db").startswith("default/db/app would run on CPUs")
    assert explained(rig, "picky") == "default/picky/app would be refused"
    assert "nearfar_observing 1.0" in scraped(rig)
    assert "Containers placed now. Only observing: this is what the agent would do." in scraped(rig)

    rig.configure("")
    await eventually(lambda: rig.status().agent.apply == "cgroup")
    assert explained(rig, "db").startswith("default/db/app runs on CPUs")
    assert ("nearfar_observing 0.0" in scraped(rig), "would" in scraped(rig)) == (True, False)
    assert ([each.pod for each in rig.status().containers], rig.status().refused) == (["db", "picky"], ())


async def test_a_released_node_has_a_gauge(rig):
    await rig.start()
    await rig.service.status_source.release()
    assert "nearfar_released 1.0" in scraped(rig)
    await rig.service.status_source.resume()
    assert "nearfar_released 0.0" in scraped(rig)


@pytest.mark.parametrize("restarts", [1, 2])
async def test_a_start_on_a_bad_file_moves_nobody_before_or_after_its_correction(rig, restarts):
    # Under the defaults, CPU 0 is reserved and shared containers float.
    good = "reserved: {cpus: '7'}\nsharedLevel: numa\n"
    rig.configure(good)
    await rig.start()
    containers = [await rig.exclusive("db", 4), await rig.sharer("web"), await rig.exclusive("cache", 1)]
    await rig.settled()
    before = [rig.runtime.cpuset(each) for each in containers]
    assert rig.cpus(containers[0]) & 1

    rig.configure(good + "defaultProfile: wrong")
    await eventually(lambda: "nearfar_config_rejected 1.0" in scraped(rig))
    assert rig.service.status_source.ready()
    tree = WatchedTree(rig.cgroup_root)
    for _ in range(restarts):
        await rig.stop()
        await rig.runtime.disconnected()
        await rig.spawn(tree).assembled.wait()
        await eventually(lambda: rig.status().agent.ready)
    status = rig.status()
    assert (status.agent.apply, status.agent.apply_reason) == ("observe", "its configuration is not valid")
    assert "only observes" in status.warnings[0]
    assert "line 5" in status.warnings[0]
    assert "nearfar_config_rejected 1.0" in scraped(rig)
    assert not rig.service.status_source.ready()

    rig.configure(good)
    await rig.ready()
    await rig.settled()
    assert "nearfar_config_rejected 0.0" in scraped(rig)
    assert [(each.cpus, each.mems) for each in map(rig.report, containers)] == before
    assert (tree.writes, rig.status().warnings, rig.status().moves) == ([], (), ())


async def test_beside_a_static_kubelet_it_shows_its_own_choice(rig):
    (rig.folder / "kubelet").mkdir()
    write_whole(rig.folder / "kubelet/cpu_manager_state", '{"policyName": "static"}')
    pod = make_pod("db", cpu=2000)
    db = await rig.runtime.launch(pod, make_container(pod, cpu=2000, cpus="1,6"))
    await rig.start()
    assert rig.report(db).exclusive in ("2-3", "4-5", "6-7")
    assert rig.runtime.cpuset(db) == ("1,6", "")


@pytest.mark.parametrize(("namespace", "counts"), [("tenant", False), ("kube-system", True)])
async def test_a_claim_of_memory_needs_trust(rig, namespace, counts):
    await rig.start()
    claim = json.dumps({"containers": {"app": {"requests": {"memory": "3Gi"}}}})
    hog = await rig.sharer("hog", namespace=namespace, annotations={"noderesource.dev/resources": claim})
    assert (
        rig.service.core.engine.state.containers[hog.id].spec.resources.memory_request == 3 * GIB
    ) == counts
