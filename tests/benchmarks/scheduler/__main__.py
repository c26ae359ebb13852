"""Time the real `nearfar scheduler` over HTTP, in the place of kube-scheduler, while pods come and go."""

import asyncio
import gc
import json
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
import click
import msgspec

from tests.benchmarks.process import cpu_seconds, resident_mb
from tests.benchmarks.scheduler.api import Api
from tests.benchmarks.scheduler.workload import Workload
from tests.support.fleet import bound

LAG = 10
"""How many more pods are scheduled before a node starts one and publishes it."""


class Sample(NamedTuple):
    ms: float
    passed: int
    untried: int


class Scheduler:
    def __init__(self, workload, nodes, running, api, client):
        self._workload, self._nodes, self._running = workload, nodes, running
        self._api, self._client = api, client
        self._starting = []
        self.started = self.refused = 0

    async def schedule(self, item):
        await self._api.announce("pods", "ADDED", item)
        began = time.perf_counter()
        filtered = await self._call("filter", item, list(self._nodes))
        assert not filtered["Error"], filtered["Error"]
        passed = filtered["NodeNames"]
        scores = await self._call("prioritize", item, passed) if passed else []
        taken = (time.perf_counter() - began) * 1000
        if scores:
            best = max(x["Score"] for x in scores)
            await self._bind(
                item, self._workload.rng.choice([x["Host"] for x in scores if x["Score"] == best])
            )
        else:
            await self._api.announce("pods", "DELETED", item)
        failed = filtered["FailedNodes"] | filtered["FailedAndUnresolvableNodes"]
        return Sample(taken, len(passed), sum("not tried" in x for x in failed.values()))

    async def _call(self, verb, item, names):
        async with self._client.post(
            f"/{verb}", data=msgspec.json.encode({"Pod": item, "NodeNames": names})
        ) as got:
            return msgspec.json.decode(await got.read())

    async def _bind(self, item, name):
        """The changes are all sent at once, so that the next call finds the extender at work on them."""
        self._starting.append((item, name))
        changes = [("pods", "MODIFIED", bound(item, name))]
        if len(self._starting) > LAG:
            changes += [*self._start(*self._starting.pop(0)), *self._end_one()]
        for change in changes:
            await self._api.announce(*change)

    def _start(self, item, name):
        refusal = self._nodes[name].start(item)
        self.started, self.refused = self.started + (not refusal), self.refused + bool(refusal)
        self._running.append(bound(item, name, running=not refusal))
        return ("pods", "MODIFIED", self._running[-1]), (
            "nodeplacements",
            "MODIFIED",
            self._nodes[name].placement(),
        )

    def _end_one(self):
        item = self._running.pop(self._workload.rng.randrange(len(self._running)))
        node = self._nodes[item["spec"]["nodeName"]]
        node.stop(item)
        return ("pods", "DELETED", item), ("nodeplacements", "MODIFIED", node.placement())


def write_kubeconfig(folder, url):
    config = {"current-context": "x", "contexts": [{"name": "x", "context": {"cluster": "x"}}]}
    config["clusters"] = [{"name": "x", "cluster": {"server": url}}]
    path = Path(folder, "kubeconfig")
    path.write_text(json.dumps(config))
    return path


@asynccontextmanager
async def extender(api):
    """Yield the process and a client, once it is ready."""
    with tempfile.TemporaryDirectory() as folder:
        kubeconfig = write_kubeconfig(folder, api.url)
        command = ("-m", "agent", "scheduler", "--listen=127.0.0.1:0", f"--kubeconfig={kubeconfig}")
        process = await asyncio.create_subprocess_exec(
            sys.executable, *command, stderr=asyncio.subprocess.PIPE
        )
        try:
            port = json.loads(await process.stderr.readline())["port"]
            line = await process.stderr.readline()
            assert b"is ready" in line, line
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as client:
                yield process, client
        finally:
            process.terminate()
            click.echo((await process.communicate())[1].decode(), nl=False, err=True)


async def measure(count, pods, rounds):
    workload, nodes, running = Workload(), {}, []
    for name in (f"node-{number:04}" for number in range(count)):
        nodes[name], own = workload.node(name, pods)
        running += own
    placements = [node.placement() for node in nodes.values()]
    sizes = sorted(len(msgspec.json.encode(x)) / 1000 for x in placements)
    click.echo(f"{count} nodes of {pods} pods")
    click.echo(f"NodePlacement: median {sizes[count // 2]:.1f} kB, largest {sizes[-1]:.1f} kB")
    samples = defaultdict(list)
    async with Api(list(running), placements) as api, extender(api) as (process, client):
        click.echo(f"ready after {cpu_seconds(process.pid):.1f} s of CPU")
        scheduler = Scheduler(workload, nodes, running, api, client)
        for _ in range(rounds):
            for label, make in workload.questions().items():
                samples[label].append(await scheduler.schedule(make()))
        show(samples)
        click.echo(f"started {scheduler.started}, refused by their node {scheduler.refused}")
        click.echo(f"peak memory {resident_mb(process.pid, 'VmHWM'):.0f} MB")


def show(samples):
    with_rules = [x for label, taken in samples.items() if label != "no rules" for x in taken]
    click.echo(f"{'filter + prioritize':50}  median     p99  passed  untried")
    for label, taken in (*samples.items(), ("all with rules", with_rules)):
        ms, passed, untried = zip(*taken, strict=True)
        p99 = statistics.quantiles(ms, n=100, method="inclusive")[-1]
        times = f"{statistics.median(ms):5.1f} ms{p99:5.0f} ms"
        click.echo(f"{label:50}{times}{statistics.median(passed):8.0f}{statistics.median(untried):9.0f}")


@click.command()
@click.option("--nodes", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--pods", type=click.IntRange(1), default=110, show_default=True, help="On each node.")
@click.option("--rounds", type=click.IntRange(2), default=150, show_default=True, help="Pods of each sort.")
def main(nodes, pods, rounds):
    # This process's own pauses would be counted as the extender's.
    gc.disable()
    asyncio.run(measure(nodes, pods, rounds))


main()
