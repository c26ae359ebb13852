"""A bug in reading one pod's annotations costs only that pod its rules."""

import pytest

from tests.support.runtime import CallFailed
from tests.unit.daemon.rig import eventually

HINT = {"nearfar/affinity": "app: [other]"}


@pytest.fixture
def broken_parser(monkeypatch):
    for name in ("read_affinity", "read_placement"):
        monkeypatch.setattr(f"agent.rules.compile.{name}", None)


async def test_a_bug_in_reading_hints_leaves_the_container_on_the_shared_cpus(rig, broken_parser):
    await rig.start()
    db, web = await rig.exclusive("db"), await rig.sharer("web", annotations=HINT)
    assert rig.cpus(web) == 0xFF & ~rig.cpus(db)


async def test_a_bug_in_reading_hard_rules_refuses_the_container(rig, broken_parser):
    await rig.start()
    with pytest.raises(CallFailed, match="failed while reading"):
        await rig.sharer("web", annotations={"nearfar/placement": "'*': {nodeName: numa/1}"})


@pytest.mark.parametrize("annotations", [HINT, {"nearfar/placement": "'*': {nodeName: numa/1}"}])
async def test_a_bug_in_reading_one_pod_does_not_fail_synchronize(rig, broken_parser, annotations):
    web, db = await rig.sharer("web", annotations=annotations), await rig.exclusive("db")
    rig.spawn()
    await eventually(lambda: rig.cpus(db).bit_count() == 2 and not rig.cpus(web) & rig.cpus(db))
