"""How long a plugin that connects to a full node keeps the runtime waiting."""

import asyncio

from tests.benchmarks.churn import Churn
from tests.benchmarks.contenders import bare_node
from tests.benchmarks.process import cpu_seconds
from tests.benchmarks.speed_workload import MACHINE
from tests.support.runtime import PATIENCE
from topology.synthetic import synthetic_machine

LIMIT = 10
"""Seconds. A real runtime gives up after 2."""


async def measure_synchronize(contender, size):
    """Seconds at a first start, with nothing pinned, and at a restart after SIGKILL. None is over LIMIT."""
    async with bare_node(contender, synthetic_machine(MACHINE), timeout=LIMIT) as (node, runtime):
        await runtime.shut_down()  # fills faster
        await Churn(runtime, size).fill()
        await runtime.listen()
        seconds = {"first_s": None, "restart_s": None}
        for case in seconds:
            async with node.process(contender.command(node)) as process:
                if not await _synchronized(runtime):
                    break
                seconds[case] = runtime.synchronize_seconds
                await until_quiet(process.pid)
            await runtime.disconnected()
        return seconds


async def _synchronized(runtime):
    """False if the runtime gave up on Synchronize."""
    async with asyncio.timeout(PATIENCE):
        while not runtime.joined:
            if any(text.startswith("Synchronize failed") for text in runtime.complaints):
                return False
            await asyncio.sleep(0.1)
    return True


async def until_quiet(pid, longest=20):
    """Wait until the process has finished what it does behind its replies."""
    for _ in range(longest * 2):
        before = cpu_seconds(pid)
        await asyncio.sleep(0.5)
        if cpu_seconds(pid) - before < 0.01:
            return
