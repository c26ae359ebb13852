"""Which events the agent answers before it handles them."""

import pytest

from tests.unit.daemon.scenes import Scene, virtual


@pytest.mark.parametrize(("apply", "first"), [("cgroup", True), ("runtime", False)])
@virtual
async def test_a_stop_is_answered_first_unless_its_reply_may_carry_updates(apply, first):
    node = await Scene.begin(f"apply: {apply}")
    web, db = await node.sharer("web"), await node.exclusive("db")
    plugin = node.agent.plugin
    assert plugin.may_answer_first("StopContainer", db.id) is first
    updates = await plugin.stop_container(node.pod_of(db), db)
    assert (list(updates), db.id in node.agent.containers) == ([] if first else [web.id], False)


@virtual
async def test_the_start_of_an_unknown_container_is_not_answered_first():
    node = await Scene.begin()
    web, plugin = await node.sharer("web"), node.agent.plugin
    assert plugin.may_answer_first("PostStartContainer", web.id)
    assert not plugin.may_answer_first("PostStartContainer", "unknown")
