"""One run of the real agent, from its start to its death, with its dependencies replaced."""

from contextlib import nullcontext
from pathlib import Path

from agent.daemon.record import load_record
from agent.daemon.service.core import Core, Dependencies
from agent.daemon.system.identity import OwnContainer
from agent.daemon.system.workers import QUEUE_NAMES, WorkQueues
from agent.devices.query import Hints
from agent.engine.engine import Engine
from agent.engine.outcomes import NoticeKind
from agent.workload.model import PodInfo
from tests.simulation.step_limit import limit_steps
from tests.simulation.virtual_time import ProcessClock, VirtualQueue


class Counts(dict):
    """Stands in for the metrics: how often each method was called."""

    def __getattr__(self, name):
        return lambda *_: self.update({name: self.get(name, 0) + 1})


class NoDevices:
    async def resolve(self, query, deadline):
        return Hints()

    async def resolve_all(self, queries, deadline):
        return [Hints()] * len(queries)

    def forget(self, container_id): ...

    def forget_pod(self, pod_id): ...


class PodInfoSource(dict):
    def info(self, uid):
        return self.get(uid, PodInfo())

    async def wait_for_pod_info(self, uid):
        return self.info(uid)


class Process(Core):
    def __init__(self, node):
        self.clock = ProcessClock()
        self.counts = Counts()
        self.heard = []
        queues = WorkQueues(*(_queue(self.clock, node, name) for name in QUEUE_NAMES))
        dependencies = Dependencies(
            self.clock,
            queues,
            node.kernel,
            node.store,
            node.available_memory,
            nullcontext,
            self.counts,
            Path("/nonexistent/sys"),
            host=node.host,
        )
        super().__init__(dependencies, Engine(node.kernel.machine, node.settings), load_record(node.store))
        self.faults.report = _fail
        self.notices.listeners.append(self._hear)
        limit_steps(self.engine, self.rebalance_loop._rebalancer)
        self.containers = self.registry.containers
        self.plugin = self.build_plugin(OwnContainer(), NoDevices(), node.pod_infos)

    def _hear(self, notices):
        self.heard += notices
        for notice in notices:
            assert notice.kind is not NoticeKind.FAULT, notice


def _queue(clock, node, name):
    return VirtualQueue(clock, node.random, lambda: node.stall(name), node.stalled if name == "cpus" else [])


def _fail(activity, error):
    raise AssertionError(f"a fault while {activity}") from error
