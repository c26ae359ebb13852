import asyncio
import socket

import pytest
from grpclib import GRPCError, Status

from agent.kube.generated.podresources_pb2 import ListResponse
from agent.kube.podresources import Allocation, PodResourcesError, list_allocations


def field(number, payload):
    return bytes([number << 3 | 2, len(payload)]) + payload


async def test_the_kubelets_field_numbers(kubelet):
    topology = field(1, b"\x08\x03") + field(1, b"")
    devices = field(1, b"acme.com/fpga") + field(2, b"a") + field(2, b"b") + field(3, topology)
    cpu_ids = field(3, b"\x04\x05")
    containers = field(3, field(1, b"main") + field(2, devices) + cpu_ids) + field(3, field(1, b"plain"))
    kubelet.response = ListResponse.FromString(field(1, field(1, b"app") + field(2, b"shop") + containers))
    expected = {("shop", "app"): {"main": (Allocation("acme.com/fpga", ("a", "b"), (3, 0)),)}}
    assert await list_allocations(kubelet.path, 60) == expected


async def test_a_missing_server(socket_path):
    with pytest.raises(PodResourcesError, match=r"cannot reach .*kubelet\.sock: No such file"):
        await list_allocations(socket_path, 60)


async def test_a_socket_that_a_dead_server_left(socket_path):
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(socket_path)
    with pytest.raises(PodResourcesError, match="Connection refused"):
        await list_allocations(socket_path, 60)


async def test_a_slow_server(kubelet):
    kubelet.answering.clear()
    with pytest.raises(PodResourcesError, match=r"no answer in 0\.05 s"):
        await list_allocations(kubelet.path, 0.05)


async def test_a_failing_server(kubelet):
    kubelet.errors.append(GRPCError(Status.RESOURCE_EXHAUSTED, "rejected by rate limit"))
    with pytest.raises(PodResourcesError, match="RESOURCE_EXHAUSTED: rejected by rate limit"):
        await list_allocations(kubelet.path, 60)


async def test_a_server_that_hangs_up(socket_path):
    async def hang_up(reader, writer):
        await reader.readuntil(b"\0\0\0\0\0")
        writer.close()

    async with await asyncio.start_unix_server(hang_up, socket_path):
        with pytest.raises(PodResourcesError, match=r"broken answer|cannot reach"):
            await list_allocations(socket_path, 60)
