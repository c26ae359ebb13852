"""The whole agent saves a node's setting before it overwrites it. A CPU class is the example."""

import asyncio
import errno
import json

import pytest

from agent.daemon import status_source
from agent.daemon.record import NAME
from agent.daemon.system.host_files import MountedHost
from tests.unit.daemon.rig import eventually
from topology.cpuset import lowest

FILE = "devices/system/cpu/cpu{}/power/pm_qos_resume_latency_us"
ORIGINAL, WANTED = "0", "20"


@pytest.fixture(autouse=True)
def cpu_class(rig):
    rig.configure(f"cpuClasses: {{fast: {{namespaces: [default], resumeLatencyMicroseconds: {WANTED}}}}}")
    for cpu in range(8):
        path = rig.sysfs / FILE.format(cpu)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(ORIGINAL)


async def tuned_file(rig):
    db = await rig.exclusive("db", 1, annotations={"cpu-class.resource-policy.nri.io/pod": "fast"})
    file = FILE.format(lowest(rig.cpus(db)))
    await eventually(lambda: value_of(rig, file) == WANTED)
    return file


def value_of(rig, file):
    return (rig.sysfs / file).read_text().strip()


async def test_a_setting_is_saved_before_its_first_write_and_put_back_by_a_later_agent(rig, monkeypatch):
    on_disk, write = [], MountedHost.write

    def watched(host, path, value):
        on_disk.append(json.loads((rig.state / NAME).read_text()))
        write(host, path, value)

    monkeypatch.setattr(MountedHost, "write", watched)
    await rig.start()
    file = await tuned_file(rig)
    assert (on_disk[0]["format"], on_disk[0]["originals"]["power"]["values"]) == (
        1,
        {f"/sys/{file}": ORIGINAL},
    )

    (rig.sysfs / file).write_text("500")
    await eventually(lambda: value_of(rig, file) == WANTED)

    await rig.stop()
    assert value_of(rig, file) == WANTED, "a shutdown leaves it"
    await rig.runtime.disconnected()
    writes = len(on_disk)
    await rig.start()
    await asyncio.sleep(0.1)
    assert len(on_disk) == writes, "a restarted agent does not take the node for empty"
    assert (await rig.service.status_source.release()).warnings == ()
    assert value_of(rig, file) == ORIGINAL
    await rig.service.status_source.resume()
    await eventually(lambda: len(on_disk) > writes + 1)


async def test_a_failing_write_shows_in_the_status_and_in_a_release(rig, monkeypatch):
    def refuse(host, path, value):
        raise OSError(errno.EIO, "Input/output error")

    await rig.start()
    file = await tuned_file(rig)
    warning = f"/sys/{file} could not be put back (Input/output error)"
    with monkeypatch.context() as broken:
        broken.setattr(MountedHost, "write", refuse)
        broken.setattr(status_source, "COMMAND_SECONDS", 0.02)
        await rig.service.status_source.release()
        await eventually(lambda: warning in rig.status().warnings)
        left = (await rig.service.status_source.release()).warnings
        assert {"a CPU's latency or frequency is not back yet", warning} <= set(left)
    await eventually(lambda: value_of(rig, file) == ORIGINAL and warning not in rig.status().warnings)
