"""A blocking client of the container runtime interface."""

import asyncio
import functools
import sys
import tempfile
from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpclib.client import Channel, UnaryUnaryMethod

from tests.lab.host import DEADLINE, LAB, run


@functools.cache
def _service():
    with tempfile.NamedTemporaryFile() as compiled:
        run(sys.executable, "-m", "grpc_tools.protoc", f"-I{LAB}", f"-o{compiled.name}", "cri.proto")
        files = descriptor_pb2.FileDescriptorSet.FromString(compiled.read())
    pool = descriptor_pool.DescriptorPool()
    pool.Add(files.file[0])
    return pool.FindServiceByName("lab.cri.RuntimeService")


def call(socket: Path, method: str, **fields):
    """Call one method of cri.proto, on a new connection, since tests restart the runtime."""
    described = _service().methods_by_name[method]
    request = message_factory.GetMessageClass(described.input_type)
    reply = message_factory.GetMessageClass(described.output_type)

    async def exchange():
        async with Channel(path=str(socket)) as channel:
            send = UnaryUnaryMethod(channel, f"/runtime.v1.RuntimeService/{method}", request, reply)
            return await send(request(**fields), timeout=DEADLINE)

    return asyncio.run(exchange())
