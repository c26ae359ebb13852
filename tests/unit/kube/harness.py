import asyncio
from contextlib import asynccontextmanager, suppress

from agent.config.model import Kubernetes
from agent.engine.outcomes import Notice, NoticeKind
from agent.engine.report import Amounts, CapacityReport, ZoneReport
from agent.kube.cluster import Cluster
from topology.synthetic import synthetic_machine

GI = 1 << 30
MACHINE = synthetic_machine("sockets=2,cores=2,threads=2,memory=16Gi")


async def until(condition):
    async with asyncio.timeout(60):
        while not (result := condition()):  # noqa: ASYNC110
            await asyncio.sleep(0.002)
    return result


@asynccontextmanager
async def running(work):
    task = asyncio.create_task(work)
    try:
        yield
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


class Heard:
    """A listener that remembers."""

    def __init__(self):
        self.pod_infos, self.budgets, self.labels = [], [], []
        self.report = None
        self.asked = 0
        self.unheard_of = set()

    def pod_changed(self, uid, pod):
        pass

    def pod_info_changed(self, uid, info):
        self.pod_infos.append((uid, info))

    def budgets_changed(self, allowed):
        self.budgets.append(dict(allowed))

    def labels_changed(self, labels):
        self.labels.append(dict(labels))

    def knows_pods(self, uids):
        return self.unheard_of.isdisjoint(uids)

    def placement(self):
        self.asked += 1
        return self.report and (MACHINE, self.report)


@asynccontextmanager
async def started(access, heard=None, **settings):
    """A cluster that has listed everything. Its deadline is so long that a needless wait fails the test."""
    cluster = Cluster(access, Kubernetes(**{"wait_seconds": 3600, **settings}), heard or Heard())
    async with running(cluster.run()):
        await cluster.warm_up(60)
        yield cluster


def notice(reason="no room", kind=NoticeKind.UNMET, pod="web", at=0.0, **fields):
    return Notice(kind, at, "default", pod, f"uid-{pod}", "app", reason, **fields)


def zone(name, available=4000, memory=Amounts(16 * GI, 15 * GI, 12 * GI)):  # noqa: B008
    return ZoneReport(name, "", "", Amounts(4000, 4000, available), memory, 0, {}, ())


def report(available=4000, zones=None, hugepages=()):
    return CapacityReport(zones or (zone("numa/0", available), zone("numa/1")), hugepages)
