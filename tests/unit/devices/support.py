from agent.devices.query import PodQuery, Query
from agent.rules.model import HintPolicy
from nri_proto.generated.nri_pb2 import LinuxDevice, Mount
from topology.cpuset import format_list

# PCI buses 1 to 6, in this order.
SPEC = "2x2x2x1,nic=2,3,gpu=0,1,disk=1,3"


def query(name="main", pod="app", netns="", near=(), devices=(), mounts=(), **policy):
    sandbox = PodQuery(f"{pod}-sandbox", "default", pod, netns)
    return Query(f"{pod}/{name}", name, sandbox, HintPolicy(**policy), tuple(near), devices, mounts)


def device(path, kind, major, minor):
    return LinuxDevice(path=path, type=kind, major=major, minor=minor)


def mount(source, destination="/data", *options):
    return Mount(source=source, destination=destination, options=options)


def places(hints):
    return [(hint.name, format_list(hint.cpus)) for hint in hints.devices]


def at_once(coroutine):
    """Return the result of a coroutine that must not suspend."""
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("it suspended")
