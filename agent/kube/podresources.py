"""The kubelet's PodResources API, which tells what device plugins gave each container.

The kubelet assigns devices when it admits a pod, and lists containers from the pod's spec. So a
container is listed before it, or even its sandbox, is created. Plain init containers never are.
"""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

from google.protobuf.message import DecodeError
from grpclib.client import Channel, UnaryUnaryMethod
from grpclib.exceptions import GRPCError, ProtocolError, StreamTerminatedError
from h2.exceptions import H2Error

from agent.kube.generated.podresources_pb2 import Devices, ListRequest, ListResponse

# Get would be cheaper, but it is behind a feature gate before Kubernetes 1.34.
LIST_METHOD = "/v1.PodResourcesLister/List"


class PodResourcesError(Exception):
    """The kubelet gave no usable answer."""


@dataclass(frozen=True, slots=True)
class Allocation:
    resource: str
    """Such as nvidia.com/gpu."""
    ids: tuple[str, ...]
    nodes: tuple[int, ...]
    """The NUMA nodes of these devices; empty if their plugin does not say."""


Allocations = Mapping[tuple[str, str], Mapping[str, tuple[Allocation, ...]]]
"""By namespace and pod, then by container. Those without devices are left out."""


async def list_allocations(socket_path: str, seconds: float) -> Allocations:
    """Ask the kubelet, or raise PodResourcesError within `seconds`."""
    # A connection for each call: calls are rare, and a restarted kubelet has a new socket.
    channel = Channel(path=socket_path)
    try:
        async with asyncio.timeout(seconds):
            response = await UnaryUnaryMethod(channel, LIST_METHOD, ListRequest, ListResponse)(ListRequest())
    except TimeoutError:
        raise PodResourcesError(f"{socket_path} gave no answer in {seconds:g} s") from None
    except GRPCError as error:
        raise PodResourcesError(f"{socket_path} answered {error.status.name}: {error.message}") from None
    except OSError as error:
        raise PodResourcesError(f"cannot reach {socket_path}: {error.strerror or error}") from None
    # grpclib asserts that a call which ended well had a reply.
    except (AssertionError, DecodeError, H2Error, ProtocolError, StreamTerminatedError) as error:
        raise PodResourcesError(f"{socket_path} gave a broken answer: {error!r}") from None
    finally:
        channel.close()
    allocations: dict[tuple[str, str], dict[str, tuple[Allocation, ...]]] = {}
    for pod in response.pods:
        for container in pod.containers:
            if container.devices:
                by_container = allocations.setdefault((pod.namespace, pod.name), {})
                by_container[container.name] = tuple(map(_allocation, container.devices))
    return allocations


def _allocation(devices: Devices) -> Allocation:
    nodes = tuple(node.id for node in devices.topology.nodes if node.id >= 0)
    return Allocation(devices.resource_name, tuple(devices.device_ids), nodes)
