import asyncio
from dataclasses import replace

import pytest
from grpclib import GRPCError, Status

from agent.devices import plugins
from agent.rules.compile import compile_pod
from agent.rules.model import PathFilter
from tests.unit.devices.support import SPEC, at_once, device, places, query
from topology.cpuset import format_list

GPU = "nvidia.com/gpu"


async def next_late(node):
    container_id, hints = await asyncio.wait_for(node.late.get(), 60)
    return container_id, places(hints)


@pytest.mark.parametrize(
    ("allocation", "expected"),
    [
        pytest.param({"nodes": [1]}, [(GPU, "2-3")], id="its node"),
        pytest.param({"ids": ["0000:02:00.0"]}, [(GPU, "6-7")], id="an id that is a PCI address"),
        pytest.param({"nodes": [0, 1, 2, 3]}, [], id="every node"),
        pytest.param({"nodes": [-1, 77]}, [], id="nodes that do not exist"),
    ],
)
async def test_a_device_plugins_allocation(node, kubelet, allocation, expected):
    kubelet.allocate("default", "app", "main", GPU, **allocation)
    kubelet.allocate("other", "app", "sidecar", GPU, nodes=[0])
    resolver = node.start()
    assert places(await resolver.resolve(query())) == expected
    assert places(at_once(resolver.resolve(query("sidecar")))) == []
    assert node.late.empty()


async def test_a_gpu_that_is_seen_twice_counts_once(node, kubelet):
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    hints = await node.start().resolve(query(devices=[device("/dev/nvidia1", "c", 195, 1)]))
    assert places(hints) == [("/dev/nvidia1", "2-3")]


async def test_a_resource_can_be_denied(node, kubelet):
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    assert places(await node.start().resolve(query(deny=PathFilter(("podresourceapi:nvidia.com/",))))) == []


async def test_a_slow_kubelet_costs_a_pod_one_wait_and_its_answer_comes_late(node, kubelet):
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    kubelet.answering.clear()
    resolver = node.start(wait=0.01)
    early = await resolver.resolve(query(near=["eth0", GPU]))
    assert (places(early), early.warnings) == ([("eth0", "4-5")], ())
    await asyncio.sleep(0.01)
    assert places(at_once(resolver.resolve(query("sidecar")))) == []
    kubelet.answering.set()
    assert await next_late(node) == ("app/main", [("eth0", "4-5"), (GPU, "2-3")])
    assert node.late.empty()


async def test_the_callers_deadline_cuts_a_longer_wait_short(node, kubelet):
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    kubelet.answering.clear()
    resolver = node.start(wait=3600)
    assert places(await resolver.resolve(query(), asyncio.get_running_loop().time() + 0.01)) == []
    kubelet.answering.set()
    assert await next_late(node) == ("app/main", [(GPU, "2-3")])


async def test_nothing_comes_late_for_those_who_have_gone(node, kubelet):
    pods = ("stopped", "removed", "staying")
    for pod in pods:
        kubelet.allocate("default", pod, "main", GPU, nodes=[1])
    kubelet.answering.clear()
    resolver = node.start(wait=0)
    await resolver.resolve_all([query(pod=pod) for pod in pods])
    await kubelet.called.wait()
    resolver.forget("stopped/main")
    resolver.forget_pod("removed-sandbox")
    kubelet.answering.set()
    assert await next_late(node) == ("staying/main", [(GPU, "2-3")])
    assert node.late.empty()


async def test_a_whole_node_takes_one_call(node, kubelet):
    kubelet.allocate("default", "pod7", "main", GPU, nodes=[3])
    answers = await node.start().resolve_all([query(pod=f"pod{number}") for number in range(200)])
    assert {number: places(hints) for number, hints in enumerate(answers) if hints.devices} == {
        7: [(GPU, "6-7")]
    }
    assert kubelet.calls == 1


async def test_a_call_that_began_before_a_pod_came_does_not_answer_for_it(node, kubelet):
    kubelet.answering.clear()
    resolver = node.start(wait=0)
    await resolver.resolve(query(pod="early"))
    await kubelet.called.wait()
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    await resolver.resolve(query())
    await asyncio.sleep(0)
    kubelet.answering.set()
    assert await next_late(node) == ("app/main", [(GPU, "2-3")])


@pytest.mark.parametrize(
    ("failures", "expected", "warned"),
    [pytest.param(2, [(GPU, "2-3")], False, id="it recovers"), pytest.param(3, [], True, id="it does not")],
)
async def test_a_failing_kubelet_is_asked_again(node, kubelet, monkeypatch, failures, expected, warned):
    monkeypatch.setattr(plugins, "_RETRY_PAUSES", (0, 0))
    kubelet.allocate("default", "app", "main", GPU, nodes=[1])
    kubelet.errors += [GRPCError(Status.UNAVAILABLE, "starting")] * failures
    hints = await node.start().resolve(query(requested=True))
    assert (places(hints), "UNAVAILABLE: starting" in "".join(hints.warnings)) == (expected, warned)


async def test_a_machine_with_one_node_is_never_searched(node, kubelet):
    node.tree.become("cores=4,nic=0,gpu=0")
    gpu_user = query(netns="/var/run/netns/cni-1", devices=[device("/dev/nvidia0", "c", 195, 0)])
    assert places(at_once(node.start().resolve(gpu_user))) == []


async def test_hints_follow_hotplug(node):
    node.tree.become(f"{SPEC},offline=3")
    resolver = node.start()
    hints = await resolver.resolve(query(near=["eth9"], devices=[device("/dev/nvidia1", "c", 195, 1)]))
    assert (places(hints), len(hints.warnings)) == ([("/dev/nvidia1", "2")], 1)
    node.tree.become(f"{SPEC},nic=eth9@0")
    resolver.reconfigure(node.tree.read(), node.settings)
    assert await next_late(node) == ("app/main", [("eth9", "0-1"), ("/dev/nvidia1", "2-3")])


@pytest.mark.parametrize(("nodes", "expected"), [([1], ["2-3", "2-3"]), ([0, 3], ["0-1", "6-7"])])
async def test_each_of_a_plugins_devices_counts(node, kubelet, nodes, expected):
    kubelet.allocate("default", "app", "main", GPU, ids=["a", "b"], nodes=nodes)
    assert places(await node.start().resolve(query())) == [(GPU, cpus) for cpus in expected]


async def test_a_container_learns_the_devices_of_mates_that_are_still_to_come(node, kubelet):
    kubelet.allocate("default", "app", "model", GPU, nodes=[1])
    rules = compile_pod({"nearfar/placement": "fwd: {nearDevices: ['0000:02:00.0']}"})
    hints = await node.start().resolve(replace(query(), pod_rules=rules))
    mates = {name: [format_list(x.cpus) for x in devices] for name, devices in hints.of_mates.items()}
    assert (hints.devices, mates) == ((), {"model": ["2-3"], "fwd": ["6-7"]})
