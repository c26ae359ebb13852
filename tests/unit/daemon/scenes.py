"""Scenes on the simulation's node, where time is exact and costs nothing."""

import asyncio
import functools

from tests.simulation.node import Node
from tests.simulation.virtual_time import run_virtually
from tests.support.kubelet import make_container, make_pod
from tests.support.settings import settings_from_text
from topology.synthetic import synthetic_machine

MACHINE = "sockets=2,cores=2,threads=2,memory=4Gi"
PIN = "memory: {pin: true}\n"


def virtual(test):
    """Run an async test on virtual time."""

    @functools.wraps(test)
    def run(**arguments):
        run_virtually(test(**arguments))

    return run


def now():
    return asyncio.get_running_loop().time()


class Scene(Node):
    @classmethod
    async def begin(cls, configuration="", machine=MACHINE):
        scene = cls(synthetic_machine(machine), settings_from_text(configuration))
        await scene.connect()
        return scene

    def configure(self, text):
        self.reconfigure(settings=settings_from_text(text))

    async def exclusive(self, name, cpus=2, **pod_options):
        pod = make_pod(name, cpu=cpus * 1000, **pod_options)
        return await self.launch(pod, make_container(pod, cpu=cpus * 1000))

    async def sharer(self, name, cpu=100, memory_limit=0, **pod_options):
        pod = make_pod(name, qos="Burstable", **pod_options)
        return await self.launch(pod, make_container(pod, cpu=cpu, memory_limit=memory_limit))

    async def restart(self):
        self.kill()
        await self.connect()
        await asyncio.sleep(1)

    def pod_of(self, container):
        return self.pods[container.pod_sandbox_id]

    def warnings(self, container):
        return " ".join(self.agent.reconcilers.warnings(self.agent.containers[container.id]))

    def written(self, name):
        """Return the last part of the path, and the value, of each write to a file."""
        return [(parts[-1], value) for parts, file, value in self.kernel.writes if file == name]

    def stall_once(self, queue, seconds):
        stalls = [seconds]
        self.stall = lambda name: stalls.pop() if stalls and name == queue else 0
