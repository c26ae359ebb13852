"""What the agent makes of a policy that cannot be met."""

import pytest

from tests.support.files import write_whole
from tests.unit.daemon.rig import eventually
from topology.cpuset import format_list
from topology.machine import Level


def policy(placement, select="{pod: 'db*'}"):
    return f"policies: [{{name: db, select: {select}, placement: {placement}}}]\n"


def said(rig):
    return " ".join(rig.status().warnings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (policy("{within: nuna}", "{pod: other}"), 'did you mean "numa"?'),
        (policy("{nodeName: numa/7}"), 'this machine has no zone "numa/7"'),
        (policy("{nodeName: numa/7}", "{}"), 'this machine has no zone "numa/7"'),
    ],
)
async def test_an_edit_that_would_refuse_the_nodes_pods_is_rejected(rig, text, cause):
    await rig.start()
    await rig.exclusive("db-1")
    rig.configure(text)
    await eventually(lambda: rig.status().agent.config_rejected)
    assert "the last good one stays" in said(rig) and "config.yaml, line 3" in said(rig)
    assert cause in said(rig)
    assert rig.cpus(await rig.exclusive("db-2")).bit_count() == 2


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(policy("{nodeName: numa/7}"), id="by name"),
        pytest.param(policy("{nodeName: numa/7}", "{qos: Guaranteed}"), id="by class"),
        pytest.param(
            "policies: [{name: db, select: {}, preferences: {require-isolated-cpus: true}}]", id="exclusive"
        ),
        pytest.param(
            "policies:\n- {name: big, select: {pod: 'w*'}, placement: {nodeName: numa/7, within: numa}}\n"
            "- {name: small, select: {pod: web}, placement: {nodeName: numa/0}}",
            id="replaced by a later policy",
        ),
    ],
)
async def test_a_policy_for_other_machines_pods_is_only_a_warning(rig, text):
    await rig.start()
    await rig.sharer("web")
    rig.configure(text)
    await eventually(lambda: "on this machine" in said(rig))
    assert not rig.status().agent.config_rejected


async def test_it_starts_and_takes_other_edits_beside_a_policy_that_it_cannot_serve(rig):
    text = policy("{nodeName: numa/7}", "{}")
    rig.configure(text)
    await rig.start()
    assert (rig.status().agent.apply, "on this machine" in said(rig)) == ("cgroup", True)
    rig.configure(text + "apply: release")
    await eventually(lambda: rig.status().agent.apply == "release")


async def test_hotplug_rejects_no_file(rig):
    text = policy("{nodeName: socket/1}", "{}")
    rig.configure(text)
    await rig.start()
    assert said(rig) == ""
    machine = rig.service.core.engine.machine
    first = machine.zones[Level.SOCKET][0].cpus
    write_whole(rig.sysfs / "devices/system/cpu/online", format_list(first))
    await eventually(lambda: "on this machine" in said(rig))
    rig.configure(policy("{nodeName: socket/1, within: numa}", "{}") + "apply: observe")
    await eventually(lambda: rig.status().agent.apply == "observe")
    assert not rig.status().agent.config_rejected
