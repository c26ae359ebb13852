"""A plugin may let the runtime go on before an event's handler has run."""

import asyncio

import pytest

from nri_proto.plugin import Creation, Pinning
from tests.support.kubelet import make_container, make_pod
from tests.unit.nri_proto.support import Recorder, connected, until

POD = make_pod("shop")


class Eager(Recorder):
    """It says yes to everything, and its handler for a stop ends only when the test lets it."""

    def __init__(self):
        super().__init__()
        self.go_on, self.handled, self.error = asyncio.Event(), [], None

    def may_answer_first(self, method, container_id):
        return True

    async def create_container(self, pod, container):
        self.handled.append(f"create {container.name}")
        return Creation(Pinning("3"))

    async def stop_container(self, pod, container):
        await self.go_on.wait()
        self.handled.append(f"stop {container.name}")
        if self.error:
            raise self.error


@pytest.mark.parametrize("error", [None, ValueError("a bug")])
async def test_the_runtime_does_not_wait_for_the_handler_but_the_next_event_does(error):
    plugin = Eager()
    plugin.error = error
    async with connected(plugin) as runtime:
        await runtime.stop(await runtime.launch(POD, make_container(POD, "first")))
        second = asyncio.create_task(runtime.launch(POD, make_container(POD, "second")))
        await asyncio.sleep(0.05)
        assert plugin.handled == ["create first"]
        plugin.go_on.set()
        assert runtime.cpuset(await second) == ("3", ""), "a creation is never answered first"
        await until(lambda: len(plugin.replies) == 4)
        assert plugin.losses == []
    assert plugin.handled == ["create first", "stop first", "create second"]
    assert plugin.faults == ([("StopContainer", error)] if error else [])
