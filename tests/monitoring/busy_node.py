"""`nearfar run` on a synthetic machine, with containers in trouble and counters that advance."""

import asyncio
import contextlib
import time

import pytest

from nri_proto.generated import nri_pb2 as api
from tests.conformance.node import temporary_node
from tests.monitoring.prometheus import listening_port
from tests.support.files import write_whole
from tests.support.kubelet import GIB, make_container, make_pod
from tests.support.node import PREFERRED, WIDE, placement
from tests.support.runtime import CallFailed, FakeRuntime
from topology.cpuset import members
from topology.synthetic import synthetic_machine

_NOWHERE = {"matchExpressions": [{"key": "numa", "operator": "In", "values": ["7"]}]}
UNMET = placement(nodeAffinity={PREFERRED: [{"weight": 5, "preference": _NOWHERE}]})
MICRO = 1_000_000
LOADS = {
    "db": (1.5, 0, 0, 0),
    "starved": (1, 0.98, 0, 0),
    "web": (0.5, 0.4, 0.4, 0),
    "hog": (3, 0, 0, 0),
    "capped": (0.1, 0.5, 0.5, 0.5),
}
"""By pod, in seconds a second: use, `some` and `full` pressure, and throttling."""


@contextlib.asynccontextmanager
async def busy_node(namespace, **settings):
    """Yields the agent's metrics port."""
    with temporary_node(synthetic_machine(WIDE)) as node:
        node.configure(measure={"intervalSeconds": 0.5}, **settings)
        async with (
            FakeRuntime(node.nri_socket, cgroup_root=node.cgroup_root) as runtime,
            node.process(node.nearfar("--metrics-address=127.0.0.1:0")) as agent,
        ):
            await runtime.synchronized()
            containers = await _populate(runtime, namespace, refuses=settings.get("apply") != "observe")
            kernel = asyncio.create_task(_keep_busy(node, runtime, containers))
            try:
                yield await listening_port(agent)
            finally:
                assert kernel.cancel(), kernel.exception()


async def _populate(runtime, namespace, refuses):
    async def launch(name, cpu, qos="Burstable", annotations=None):
        pod = make_pod(name, namespace=namespace, qos=qos, cpu=cpu, annotations=annotations)
        return await runtime.launch(pod, make_container(pod, cpu=cpu))

    containers = {
        "db": await launch("db", 2000, "Guaranteed", placement(nodeName="numa/1")),
        "starved": await launch("starved", 1000, "Guaranteed", placement(nodeName="numa/1")),
        "hog": await launch("hog", 100),
        "web": await launch("web", 100),
        "capped": await launch("capped", 100, annotations=UNMET),
    }
    with pytest.raises(CallFailed) if refuses else contextlib.nullcontext():
        await launch("picky", 100, annotations=placement(nodeSelector={"numa": "7"}))
    return containers


async def _keep_busy(node, runtime, containers):
    cpus = list(members(node.machine.cpus))
    proc, interrupt = node.sysfs.parent / "proc", node.sysfs / "kernel/irq/40"
    for folder in (proc, interrupt):
        folder.mkdir(parents=True, exist_ok=True)
    write_whole(interrupt / "actions", "eth0\n")
    began = time.monotonic()
    while True:
        seconds = time.monotonic() - began
        idle = "".join(f"cpu{cpu} 0 0 0 {int(seconds * 5)} 0 0 0 0 0 0\n" for cpu in cpus)
        write_whole(proc / "stat", f"cpu 0 0 0 0 0 0 0 0 0 0\n{idle}")
        write_whole(interrupt / "per_cpu_count", ",".join(str(int(seconds * 100)) for _ in cpus))
        for name, container in containers.items():
            used, some, full, throttled = (int(rate * seconds * MICRO) for rate in LOADS[name])
            files = {
                "cpu.stat": f"usage_usec {used}\nthrottled_usec {throttled}",
                "cpu.pressure": f"some avg10=0.00 total={some}\nfull avg10=0.00 total={full}",
                "memory.current": 4 * GIB,
                "memory.numa_stat": f"anon N0={GIB} N1={3 * GIB} N2=0 N3=0",
            }
            for file, text in files.items():
                write_whole(runtime.cgroup(container) / file, f"{text}\n")
        await runtime.send(api.REMOVE_POD_SANDBOX, make_pod("unknown"))  # so that replies have a rate
        await asyncio.sleep(0.1)
