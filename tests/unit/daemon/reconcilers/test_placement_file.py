"""What containers see from inside, the agent's own among them."""

import os

import pytest

from agent.daemon.system.identity import OwnContainer
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.unit.daemon.rig import WatchedTree, eventually


async def test_a_container_reads_its_placement_from_inside(rig):
    umask = os.umask(0o077)
    try:
        await rig.start()
        app, web = await rig.exclusive("app", 1), await rig.sharer("web")
    finally:
        os.umask(umask)
    mount, folder = app.mounts[-1], rig.state / "placements" / app.id
    assert (mount.destination, mount.source, "ro" in mount.options) == ("/.nearfar", str(folder), True)
    assert web.mounts[-1].destination != "/.nearfar"

    def is_current():
        cpus, mems = rig.runtime.cpuset(app)
        text = f"CPUS={cpus}\nEXCLUSIVE_CPUS={cpus}\nSHARED_CPUS=\nISOLATED_CPUS=\nMEMS={mems}\n"
        return (folder / "placement").exists() and (folder / "placement").read_text() == text

    await eventually(is_current)
    assert (folder.stat().st_mode & 0o777, (folder / "placement").stat().st_mode & 0o777) == (0o755, 0o644)
    await rig.restart()
    await rig.runtime.resize(app, make_resources(2000, 2000))
    await eventually(is_current)
    await rig.runtime.stop(app)
    await eventually(lambda: not folder.exists())


async def test_only_the_agents_own_old_leftovers_are_deleted(rig):
    files = {"old": "placement", "recent": "placement", "foreign": "precious"}
    for folder, name in files.items():
        (rig.state / "placements" / folder).mkdir(parents=True)
        (rig.state / "placements" / folder / name).touch()
        if folder != "recent":
            os.utime(rig.state / "placements" / folder, (0, 0))
    await rig.start()
    await eventually(lambda: not (rig.state / "placements/old").exists())
    await rig.stop()
    assert sorted(path.parent.name for path in rig.state.glob("placements/*/*")) == ["foreign", "recent"]


async def test_a_start_does_not_depend_on_the_placement_file(rig):
    rig.state.mkdir()
    (rig.state / "placements").write_text("in the way")
    await rig.start()
    db = await rig.exclusive("db")
    assert (rig.cpus(db).bit_count(), db.mounts[-1].destination == "/.nearfar") == (2, False)


async def test_the_agent_puts_itself_on_the_reserved_cpus_and_knows_the_hosts_paths(rig):
    pod = make_pod("nearfar", cpu=1000)
    own = make_container(pod, cpu=1000)
    own.mounts.add(destination=str(rig.state), source="/on/the/host")
    await rig.runtime.launch(pod, own)
    (rig.runtime.cgroup(own) / "cgroup.procs").write_text("4242\n")
    tree = WatchedTree(rig.cgroup_root)
    await rig.start(tree, identity=OwnContainer(pid=4242, contained=True))
    db = await rig.exclusive("db", 7)
    assert [(each.container_id, each.linux.resources.cpu.cpus) for each in rig.runtime.updates] == [
        (own.id, "0")
    ]
    assert (rig.report(own).cpus, rig.report(db).exclusive) == ("0", "1-7")
    assert own.id not in [name for name, _, _ in tree.writes]
    assert db.mounts[-1].source == f"/on/the/host/placements/{db.id}"


@pytest.mark.parametrize("visible", [True, False], ids=["beside the runtime", "apart from it"])
async def test_an_agent_in_an_unlisted_container_mounts_only_what_the_runtime_can_see(
    rig, monkeypatch, visible
):
    if not visible:
        monkeypatch.setattr("nri_proto.connection.Connection._peer_pid", lambda self: 0)
    await rig.start(identity=OwnContainer(contained=True))
    assert ((await rig.exclusive("db")).mounts[-1].destination == "/.nearfar") == visible
