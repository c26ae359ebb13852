"""The handshake and the events, over a socket."""

import asyncio
import re
from pathlib import Path

import pytest

import nri_proto
from nri_proto.dispatch import EVENTS, event_mask
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Creation, Pinning, Plugin, Refusal, RuntimeInfo
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.support.runtime import CallFailed
from tests.unit.nri_proto.support import Recorder, connected

POD = make_pod("shop")


class Listener(Recorder):
    """Subscribes to everything, and notes what it hears."""

    def __init__(self):
        super().__init__()
        self.heard = []


def _listen(handler):
    async def note(self, pod, container=None, *_):
        self.heard.append((handler, pod.name, container and container.name))

    setattr(Listener, handler, note)


for _, _handler in EVENTS.values():
    _listen(_handler)


class Creator(Recorder):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    async def create_container(self, pod, container):
        return self.answer(container)


class Synchronizer(Recorder):
    def __init__(self):
        super().__init__()
        self.snapshots = []

    async def synchronize(self, pods, containers):
        self.snapshots.append(([pod.id for pod in pods], list(containers)))
        return {containers[0].id: Pinning("0")}


async def live_and_die(runtime):
    container = await runtime.launch(POD, make_container(POD, "db"))
    await runtime.resize(container, make_resources(2000))
    await runtime.remove_pod(POD)


@pytest.mark.parametrize(
    ("named_methods", "expected"),
    [
        pytest.param(False, RuntimeInfo("containerd", "1.7.24", "", 60.0), id="old runtime"),
        pytest.param(True, RuntimeInfo("containerd", "2.3.4", "v0.12.0", 60.0), id="new runtime"),
    ],
)
async def test_the_handshake_introduces_both_sides(named_methods, expected):
    async with connected(plugin := Recorder(), named_methods=named_methods) as runtime:
        registration = runtime.links[0].registration.result()
    assert (registration.plugin_name, registration.plugin_idx) == ("test", "42")
    assert plugin.runtimes == [expected]
    assert plugin.losses == ["the plugin is stopping"]


@pytest.mark.parametrize("named_methods", [False, True], ids=["StateChange", "named methods"])
async def test_each_event_reaches_its_handler(named_methods):
    async with connected(plugin := Listener(), named_methods=named_methods) as runtime:
        await live_and_die(runtime)
    steps = ["create", "post_create", "start", "post_start", "update", "post_update", "stop", "remove"]
    assert plugin.heard == [
        ("run_pod", "shop", None),
        *((f"{step}_container", "shop", "db") for step in steps),
        ("stop_pod", "shop", None),
        ("remove_pod", "shop", None),
    ]
    methods = [method for method, _ in plugin.replies]
    assert methods[:4] == ["Synchronize", "RunPodSandbox", "CreateContainer", "PostCreateContainer"]
    assert len(methods) == 12
    assert plugin.faults == []


@pytest.mark.parametrize(
    ("plugin", "mask"),
    [
        pytest.param(Creator(None), 0b1000, id="only what is overridden"),
        pytest.param(Listener(), 0x7FF, id="everything is still what NRI 0.6 knows"),
        pytest.param(Plugin(), 0b100, id="nothing must not be 0, which means everything"),
    ],
)
def test_the_event_mask(plugin, mask):
    assert event_mask(plugin) == mask


@pytest.mark.parametrize(
    ("method", "payload"),
    [
        pytest.param("ValidateContainerAdjustment", b"", id="validation"),
        pytest.param("UpdatePodSandbox", b"", id="pod update"),
        pytest.param("StateChange", b"\x08\x0d", id="a newer event"),
        pytest.param("Shutdown", b"", id="shutdown"),
    ],
)
async def test_an_event_we_did_not_ask_for_fails_nothing(method, payload):
    async with connected(plugin := Listener()) as runtime:
        assert await runtime.links[0].call(method, payload) == b""
    assert (plugin.heard, plugin.faults) == ([], [])


@pytest.mark.parametrize(
    ("method", "options"),
    [
        pytest.param("Teleport", {}, id="method"),
        pytest.param("CreateContainer", {"service": "other.Service"}, id="service"),
    ],
)
async def test_an_unknown_call_is_unimplemented_and_the_connection_stays(method, options):
    async with connected(plugin := Listener()) as runtime:
        with pytest.raises(CallFailed, match=f"no method .*/{method}") as failure:
            await runtime.links[0].call(method, **options)
        await runtime.run_pod(POD)
    assert failure.value.code == 12
    assert plugin.heard == [("run_pod", "shop", None)]


async def test_a_creation_carries_its_cpuset_environment_and_mounts():
    creation = Creation(Pinning("4-7", "1"), env={"CPUS": "4-7"}, mounts={"/in": "/out"})
    async with connected(Creator(lambda _: creation)) as runtime:
        container = await runtime.launch(POD, make_container(POD, cpu=4000))
    cpu = container.linux.resources.cpu
    assert (cpu.cpus, cpu.mems, cpu.quota.value, cpu.shares.value) == ("4-7", "1", 400_000, 4096)
    assert container.env[-1] == b"CPUS=4-7"
    mount = container.mounts[-1]
    assert (mount.destination, mount.source, mount.options) == ("/in", "/out", ["rbind", "rprivate", "ro"])


async def test_updates_name_each_neighbour_once_and_never_the_newcomer():
    plugin = Creator(lambda new: Creation(updates={new.id: Pinning("1"), "neighbour": Pinning("2")}))
    async with connected(plugin) as runtime:
        await runtime.launch(POD, make_container(POD))
    [update] = runtime.updates
    assert (update.container_id, update.linux.resources.cpu.cpus) == ("neighbour", "2")
    assert update.ignore_failure
    assert not update.linux.resources.cpu.HasField("quota")


@pytest.mark.parametrize("count", [30, 60, 20_000], ids=["under 4096 bytes", "just over", "megabytes"])
async def test_a_long_answer_arrives_whole(count):
    updates = {f"{number:064x}": Pinning("0-255") for number in range(count)}
    async with connected(Creator(lambda _: Creation(updates=updates))) as runtime:
        await runtime.launch(POD, make_container(POD))
    assert [update.container_id for update in runtime.updates] == list(updates)


@pytest.mark.parametrize(
    ("reason", "shown"),
    [
        pytest.param("numa/1 is full", "numa/1 is full", id="plain"),
        pytest.param("bad \udc80 name", "bad \\udc80 name", id="not Unicode"),
        pytest.param("x" * 5_000_000, "x" * 16_384, id="too long for ttrpc"),
    ],
)
async def test_a_refusal_fails_the_creation_with_its_reason(reason, shown):
    def refuse(_):
        raise Refusal(reason)

    async with connected(plugin := Creator(refuse)) as runtime:
        with pytest.raises(CallFailed) as failure:
            await runtime.launch(POD, make_container(POD))
    assert (failure.value.code, str(failure.value)) == (2, shown)
    assert plugin.faults == []


@pytest.mark.parametrize("part_size", [3, None], ids=["in parts", "one message, as containerd 1.7.24 sends"])
async def test_a_synchronize_over_4_mib_reaches_the_plugin_once_and_whole(part_size):
    pods = [make_pod(f"pod-{number}", annotations={"filler": "x" * 600_000}) for number in range(10)]
    residents = [(pod, make_container(pod)) for pod in pods]
    async with connected(plugin := Synchronizer(), residents=residents, part_size=part_size) as runtime:
        [(pod_ids, containers)] = plugin.snapshots
    assert pod_ids == [pod.id for pod in pods]
    assert [each.id for each in containers] == [container.id for _, container in residents]
    assert runtime.cpuset(residents[0][1]) == ("0", "")
    assert [method for method, _ in plugin.replies] == ["Synchronize"]


async def test_an_environment_that_is_not_utf8_does_not_spoil_synchronize():
    container = make_container(POD)
    container.env.append(b"KEY=\xff\xfe")
    async with connected(plugin := Synchronizer(), residents=[(POD, container)]):
        assert plugin.snapshots[0][1][0].env[-1] == b"KEY=\xff\xfe"


async def test_long_work_can_tell_that_the_runtime_is_calling():
    async with connected(plugin := Listener()) as runtime:
        is_calling = plugin.runtimes[0].is_calling
        assert not is_calling()
        call = asyncio.create_task(runtime.links[0].call("RunPodSandbox"))
        await asyncio.sleep(0)  # the request is sent, but not yet read
        assert is_calling()
        await call
        assert not is_calling()
    assert not is_calling()


async def test_the_only_request_ever_sent_is_the_registration():
    async with connected(Creator(lambda _: Creation(updates={"other": Pinning("1")}))) as runtime:
        await live_and_die(runtime)
    assert runtime.links[0].requests == ["RegisterPlugin"]
    assert not [name for name in api.DESCRIPTOR.message_types_by_name if name.startswith("UpdateContainers")]
    source = "".join(path.read_text() for path in Path(nri_proto.__file__).parent.glob("*.py"))
    assert re.findall(r'ttrpc_pb2\.Request\(.*method="?(\w+)', source) == ["RegisterPlugin"]
