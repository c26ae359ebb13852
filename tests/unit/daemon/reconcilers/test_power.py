"""CPU classes, on a folder that is laid out like sysfs."""

import pytest

from agent.daemon.system.host_files import MountedHost
from tests.unit.daemon.reconcilers.quiet_scene import WAYS, QuietScene
from tests.unit.daemon.scenes import virtual
from topology.cpuset import members

CLASSES = """cpuClasses:
  fast: {namespaces: [default], resumeLatencyMicroseconds: 0, governor: performance,
         minFrequencyMHz: 2000, maxFrequencyMHz: 9000}
  odd: {namespaces: [default], governor: userspace}
"""
FILES = {
    "power/pm_qos_resume_latency_us": "0",
    "cpufreq/scaling_governor": "powersave",
    "cpufreq/scaling_min_freq": "800000",
    "cpufreq/scaling_max_freq": "3000000",
    "cpufreq/scaling_available_governors": "performance powersave",
    "cpufreq/cpuinfo_min_freq": "800000",
    "cpufreq/cpuinfo_max_freq": "3500000",
}
FAST = ["n/a", "performance", "2000000", "3500000"]
PLAIN = list(FILES.values())[:4]


class Cpufreq(MountedHost):
    """Shows the tightest of the written limit and the kernel's own, and a written one only after a while."""

    def __init__(self, sysfs):
        super().__init__(sysfs)
        self.floor, self.ceiling = 800000, 3500000
        self._stale = {}

    def read(self, path):
        value = self._stale.get(path) or super().read(path)
        if path.endswith(("scaling_min_freq", "scaling_max_freq")):
            return str(min(max(int(value), self.floor), self.ceiling))
        return value

    def write(self, path, value):
        if path.endswith("scaling_governor"):
            self.catch_up()
        else:
            self._stale.setdefault(path, super().read(path))
        super().write(path, value)

    def catch_up(self):
        self._stale.clear()


async def begin(tmp_path, files=FILES, tied="", host=MountedHost):
    for cpu in range(8):
        for name, value in (
            files | ({"cpufreq/affected_cpus": tied or cpu} if len(files) > 1 else {})
        ).items():
            path = tmp_path / f"devices/system/cpu/cpu{cpu}" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")
    scene = await QuietScene.begin(CLASSES)
    scene.host = host(tmp_path)
    await scene.restart()
    return scene


def settings(scene, cpu):
    return [scene.host.read(f"/sys/devices/system/cpu/cpu{cpu}/{name}") for name in list(FILES)[:4]]


def asking(name):
    return {"cpu-class.resource-policy.nri.io/pod": name}


@pytest.mark.parametrize("how", WAYS)
@virtual
async def test_a_class_is_set_before_the_start_and_put_back(tmp_path, how):
    scene = await begin(tmp_path)
    db = await scene.exclusive("db", annotations=asking("fast"))
    own = set(members(scene.cpus(db)))
    assert [settings(scene, cpu) for cpu in range(8)] == [FAST if cpu in own else PLAIN for cpu in range(8)]
    assert scene.warnings(db) == ""
    await scene.restart()
    await scene.undo(how, db)
    assert [settings(scene, cpu) for cpu in range(8)] == [PLAIN] * 8


@pytest.mark.parametrize(
    ("name", "tree", "words"),
    [
        ("fast", {"tied": "0 1 2 3 4 5 6 7"}, "their frequency is tied to that of CPUs"),
        ("fast", {"files": dict(list(FILES.items())[:1])}, "the kernel does not control their frequency"),
        ("odd", {}, 'there is no governor "userspace", only performance, powersave'),
    ],
)
@virtual
async def test_what_the_machine_cannot_give_is_said(tmp_path, name, tree, words):
    scene = await begin(tmp_path, **tree)
    db = await scene.exclusive("db", annotations=asking(name))
    assert words in scene.warnings(db)
    assert {path.read_text() for path in tmp_path.rglob("scaling_governor")} <= {"powersave\n"}


@pytest.mark.parametrize(
    ("written", "passing", "afterwards"),
    [
        pytest.param((0, 2**31 - 1), (800000, 2200000), ["800000", "3500000"], id="a thermal ceiling"),
        pytest.param((0, 2**31 - 1), (1200000, 3500000), ["800000", "3500000"], id="a driver's floor"),
        pytest.param((1000000, 3000000), (900000, 3200000), ["1000000", "3000000"], id="the operator's own"),
    ],
)
@virtual
async def test_only_a_limit_that_was_written_is_put_back(tmp_path, written, passing, afterwards):
    limits = dict(zip(("cpufreq/scaling_min_freq", "cpufreq/scaling_max_freq"), written, strict=True))
    scene = await begin(tmp_path, FILES | limits, host=Cpufreq)
    host = scene.host
    usual = host.floor, host.ceiling
    host.floor, host.ceiling = passing
    db = await scene.exclusive("db", annotations=asking("fast"))
    host.floor, host.ceiling = usual
    host.catch_up()
    assert [settings(scene, cpu) for cpu in members(scene.cpus(db))] == [FAST] * 2
    await scene.undo("stop", db)
    host.catch_up()
    assert [settings(scene, cpu)[2:] for cpu in range(8)] == [afterwards] * 8
