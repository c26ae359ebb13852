"""nri_proto against NRI's own library."""

import asyncio
import time

import pytest
from google.protobuf import descriptor_pb2

from nri_proto import framing
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Creation, Pinning
from tests.conformance.runtime import GoRuntime
from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import CallFailed, Dropped
from tests.unit.nri_proto.support import Recorder, serving

POD = make_pod("shop")
THEIR_MESSAGES = {
    "EventRequest": ["UpdateContainerRequest"],
    "UpdatesResponse": ["UpdateContainerResponse", "StopContainerResponse", "SynchronizeResponse"],
}
THEIR_FIELDS = {("EventRequest", "resources"): "linux_resources"}
ADDED_AFTER_THE_OLDEST = {
    "CDIDevice.name",
    "ConfigureRequest.nri_version",
    "ConfigureRequest.request_timeout",
    "Container.cdi_devices",
    "Container.created_at",
    "Container.started_at",
    "SynchronizeRequest.more",
    "SynchronizeResponse.more",
}


def shape(field):
    """What decides how a field is read. Bytes and strings are the same on the wire."""
    kind = field.TYPE_STRING if field.type == field.TYPE_BYTES else field.type
    message = field.type_name.rpartition(".")[2]
    return field.number, field.label, kind, "OptionalInt64" if message == "OptionalInt" else message


async def test_our_fields_are_the_runtimes(release, nri_socket):
    async with GoRuntime(release, nri_socket) as runtime:
        theirs = descriptor_pb2.FileDescriptorProto.FromString((await runtime.command("DescribeAPI"))[0])
    ours = descriptor_pb2.FileDescriptorProto.FromString(api.DESCRIPTOR.serialized_pb)
    fields = {
        (message.name, field.name.lower()): field
        for message in theirs.message_type
        for field in message.field
    }
    missing = set()
    for message in ours.message_type:
        for field in message.field:
            for name in THEIR_MESSAGES.get(message.name, [message.name]):
                if their := fields.get((name, THEIR_FIELDS.get((message.name, field.name), field.name))):
                    assert shape(field) == shape(their), f"{name}.{field.name}"
                else:
                    missing.add(f"{message.name}.{field.name}")
    assert missing == (ADDED_AFTER_THE_OLDEST if release == "oldest" else set())
    values = {(enum.name, value.name, value.number) for enum in theirs.enum_type for value in enum.value}
    assert values >= {
        (enum.name, value.name, value.number) for enum in ours.enum_type for value in enum.value
    }


class Padding(Recorder):
    """Answers with as many bytes of environment as the container's name says."""

    async def create_container(self, pod, container):
        return Creation(Pinning("1"), env={"PAD": "x" * int(container.name)})


async def test_answers_of_every_size_around_the_first_frame_limit_pass(release, nri_socket):
    async with GoRuntime(release, nri_socket) as runtime, serving(Padding(), nri_socket):
        await runtime.synchronized()
        for size in [*range(4030, 4110), 70_000, framing.MAX_SENT - 100]:
            container = await runtime.launch(POD, make_container(POD, str(size)))
            assert container.env[-1] == b"PAD=" + b"x" * size
        assert runtime.complaints == []


async def test_the_first_frame_limit_is_real(release, nri_socket, monkeypatch):
    monkeypatch.setattr(framing, "FIRST_FRAME_LIMIT", 1 << 20)
    async with GoRuntime(release, nri_socket) as runtime, serving(Padding(), nri_socket):
        await runtime.synchronized()
        with pytest.raises((Dropped, CallFailed)):
            await runtime.launch(POD, make_container(POD, "5000"))


async def test_the_real_timeout_never_drops_a_stuck_plugin(release, nri_socket):
    class Stuck(Recorder):
        async def create_container(self, pod, container):
            if container.name == "blocks":
                time.sleep(60)  # noqa: ASYNC251
            elif container.name == "waits":
                await asyncio.Event().wait()
            return Creation(Pinning("1"))

    async with GoRuntime(release, nri_socket, timeout=2) as runtime, serving(plugin := Stuck(), nri_socket):
        await runtime.synchronized()
        started = [
            await runtime.launch(POD, make_container(POD, name)) for name in ("blocks", "waits", "fine")
        ]
        assert [runtime.cpuset(container)[0] for container in started] == ["", "", "1"]
        assert runtime.complaints == []
    assert [type(error).__name__ for _, error in plugin.faults] == ["Overrun", "Overrun"]
