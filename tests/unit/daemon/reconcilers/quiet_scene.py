"""A scene whose kernel has partitions and interrupts."""

import asyncio

from agent.daemon.containers.quiet import quiet_report, quiet_warnings
from tests.simulation.node import parts_of
from tests.simulation.quiet_kernel import Host, PartitionKernel
from tests.support.settings import settings_from_text
from tests.unit.daemon.scenes import MACHINE, Scene
from topology.synthetic import synthetic_machine


class QuietScene(Scene):
    @classmethod
    async def begin(cls, configuration="quiet: {default: processes, allowed: full}", machine=MACHINE):
        machine = synthetic_machine(machine)
        scene = cls(machine, settings_from_text(configuration))
        scene.kernel, scene.host = PartitionKernel(machine), Host(machine)
        await scene.connect()
        return scene

    def partition(self, container):
        return self.kernel.partitions().get(parts_of(container))

    def _grant(self, container):
        tracked = self.agent.containers[container.id]
        return tracked, self.agent.registry.demand(tracked).quiet

    def report(self, container):
        return quiet_report(*self._grant(container))

    def warnings(self, container):
        return " ".join(filter(None, [super().warnings(container), *quiet_warnings(*self._grant(container))]))

    async def undo(self, how, container):
        """End a container's quiet in one of the ways that must put everything back."""
        await asyncio.sleep(1)
        if how.endswith("unseen"):
            self.kill()
        if how.startswith("stop"):
            await self.stop(container)
        elif how.startswith("switch off"):
            self.configure("")
        elif how.startswith("roll back"):
            self.configure("apply: release")
            self.disconnect()
        else:
            await self.restart()
            self.agent.release.begin()
            self.disconnect()
        if not self.connected:
            await self.connect()
        await asyncio.sleep(1)


WAYS = ("stop", "stop unseen", "switch off", "switch off unseen", "release", "roll back", "roll back unseen")
