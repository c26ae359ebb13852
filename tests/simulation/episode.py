"""One seed's life of a node: random steps and faults, then calm, then an empty node."""

import asyncio
import itertools
import random
from functools import partial
from typing import ClassVar

from agent.daemon.mode import Stage
from agent.daemon.reconcilers.base import Progress
from agent.daemon.reconcilers.cpu_quota import QuotaReconciler
from agent.daemon.record import NAME as RECORD
from nri_proto.generated import nri_pb2 as api
from nri_proto.plugin import Refusal
from tests.simulation import catalogue, invariants
from tests.simulation.node import Node, parts_of
from tests.simulation.virtual_time import run_virtually
from tests.support.kubelet import make_resources

STEPS = {
    "create": 30,
    "start": 8,
    "stop": 14,
    "stop_late": 4,
    "fail_creation": 2,
    "miss_creation": 1,
    "remove_pod": 6,
    "resize": 5,
    "deliver_late_event": 5,
    "repeat_event": 3,
    "lose_reply": 1,
    "disconnect": 1,
    "kill": 1.5,
    "restart_at_rest": 1,
    "hotplug": 2,
    "configure": 1.5,
    "change_pod_info": 2,
    "break_writes": 1,
    "stall": 1,
    "mend": 3,
    "drift": 2,
    "use_memory": 2,
    "release": 0.2,
    "wait": 5,
}
MOST_CONTAINERS = 16
QUIET_SECONDS = 130
"""Longer than a cool-down, the move budget's minute and the rebalancer's timer together."""
_DRIFT_SECONDS = 11
"""Two drift checks, which find what was changed unnoticed."""
_STALL_SECONDS = 40


def simulate(seed, steps=250, trace=lambda text: None, kind=None):
    """Return how many of the runtime's events the agent took. Raises AssertionError."""
    try:
        return run_virtually((kind or Episode)(seed, trace).run(steps))
    except Exception as error:
        options = f"--seed {seed} --steps {steps}{(kind or Episode).FLAG}"
        error.add_note(f"replay it with: python -m tests.simulation {options} --replay")
        raise


class Episode:
    MORE_STEPS: ClassVar = {}
    FLAG = " --plain"
    """What chooses this kind on the command line, unless the seed does."""

    def __init__(self, seed, trace, machines=catalogue.MACHINES):
        self.random = random.Random(seed)
        self.spec = self.random.choice(machines)
        self.offline = frozenset()
        self.node = Node(catalogue.machine_of(self.spec), seed=seed)
        self.node.kernel.before_write = self._before_write
        self.trace = trace
        self.serial = itertools.count()
        self.late = []
        """Events that the runtime has yet to send."""
        self.ended = []
        self.suspects = set()
        """Containers whose cpusets were changed behind the agent's back."""
        self.pod_quotas_known = set()
        self.owners = {}
        self.faults_until = 0.0

    async def run(self, steps):
        node = self.node
        await node.connect()
        weights = STEPS | self.MORE_STEPS
        for name in self.random.choices(list(weights), list(weights.values()), k=steps):
            if not node.connected and self.random.random() < 0.4:
                self.trace("connect")
                await node.connect()
            self.trace(f"{asyncio.get_running_loop().time():.3f} {name}")
            self._note_owners()
            await getattr(self, name)()
            self._check()
            await asyncio.sleep(self.random.choice((0, 0, 0.001, 0.01, 0.3)))
        await self._calm_down()
        await self._empty_the_node()
        return node.events

    def _check(self):
        node = self.node
        if node.agent:
            plan = invariants.check_plan(node)
            invariants.check_hard_rules(node, plan)
            self.trace(plan)

    def _note_owners(self):
        agent = self.node.agent
        owners = invariants.sole_owners(self.node) if agent else {}
        self.owners = {key: cpus for key, cpus in owners.items() if key not in self.suspects}
        if agent and self._note_sharing not in agent.controller.on_change:
            agent.controller.on_change.append(self._note_sharing)

    def _note_sharing(self):
        """What an owner has come to share stays open to others, even once it is told to leave."""
        containers = self.node.agent.containers
        for key in self.owners.keys() & containers.keys():
            desired = containers[key].desired
            self.owners[key] &= ~(desired.cpus or 0) | desired.exclusive

    def _before_write(self, parts, name, value):
        self.trace(f"    write {parts[-1]} {name} {value}")
        if name == "cpuset.cpus":
            invariants.check_write(self.node, self.owners, parts, value)

    def _pick(self, state=None):
        fitting = [each for each in self.node.containers.values() if state in (None, each.state)]
        return self.random.choice(fitting) if fitting else None

    def _draw_pod(self):
        return catalogue.draw_pod(self.random, next(self.serial))

    def _pod_of(self, container):
        return self.node.pods[container.pod_sandbox_id]

    async def _create(self):
        node = self.node
        # To a pod whose spec is known, a container of another name is an ephemeral one.
        pods = [x for x in node.pods.values() if not node.pod_infos.info(x.uid).containers]
        if pods and self.random.random() < 0.5:
            pod = self.random.choice(pods)
        else:
            pod = self._draw_pod()
            node.pod_infos[pod.uid] = catalogue.draw_pod_info(self.random)
            self.pod_quotas_known.add(pod.id)
        name = self.random.choice(catalogue.NAMES)
        for older in list(node.containers.values()):
            if (older.pod_sandbox_id, older.name) == (pod.id, name):
                self._end_quietly(older)
        container = catalogue.draw_container(self.random, pod, name, next(self.serial))
        self.trace(f"    {container.id} {pod.namespace}/{pod.name}/{name} {pod.linux.cgroup_parent[:22]}")
        self.trace(
            f"    {container.linux.resources.cpu.shares.value} {node.pod_infos[pod.uid]} {pod.labels['app']}"
        )
        self.trace(f"    {sorted(item for item in pod.annotations.items() if 'nearfar' in item[0])}")
        try:
            await node.create(pod, container)
        except Refusal:
            return None
        if node.connected and container.id in node.agent.engine:
            invariants.check_admitted(node, container.id)
        return container

    async def _start(self, container):
        await self.node.begin_start(container)
        if self.node.connected:
            invariants.check_start(self.node, container, self.suspects)
        await self.node.finish_start(container)

    def _end_quietly(self, container):
        pod = self._pod_of(container)
        self.trace(f"    {container.id} ends")
        self.node.end(container)
        if self.random.random() < 0.7:
            self.late.append(partial(self.node.report_stop, pod, container))
        self.late.append(partial(self.node.send, "RemoveContainer", api.PodSandbox(), container))
        self.ended = [*self.ended[-20:], (pod, container)]

    async def create(self):
        if len(self.node.containers) >= MOST_CONTAINERS:
            await self.remove_pod()
        elif (container := await self._create()) and self.random.random() < 0.8:
            await self._start(container)

    async def start(self):
        if container := self._pick(api.CONTAINER_CREATED):
            await self._start(container)

    async def stop(self):
        if container := self._pick():
            self._end_quietly(container)
            await self.node.report_stop(self._pod_of(container), container)

    async def stop_late(self):
        if container := self._pick():
            self._end_quietly(container)

    async def fail_creation(self):
        if container := await self._create():
            await self.node.remove(container)

    async def miss_creation(self):
        """A runtime without a lock around Synchronize can leave a container out of both."""
        self.node.skip_next_event = True
        container = await self._create()
        await self._start(container)

    async def remove_pod(self):
        if self.node.pods:
            await self._remove_pod(self.random.choice(list(self.node.pods.values())))

    async def _remove_pod(self, pod):
        for container in list(self.node.containers.values()):
            if container.pod_sandbox_id == pod.id:
                self._end_quietly(container)
        self.node.drop_pod(pod)
        if self.random.random() < 0.8:
            await self.node.send("StopPodSandbox", pod)
            self.late.append(partial(self.node.send, "RemovePodSandbox", pod))

    async def resize(self):
        container = self._pick(api.CONTAINER_RUNNING)
        if container and "besteffort" not in container.linux.cgroups_path:
            cpu = self.random.choice(catalogue.REQUESTS)
            self.trace(f"    {container.id} to {cpu}")
            if not self.node.connected or self.node.lose_next_reply:
                self._suspect(container)
            await self.node.resize(container, make_resources(cpu, cpu))

    async def deliver_late_event(self):
        for _ in range(min(len(self.late), 6)):
            await self.late.pop(self.random.randrange(len(self.late)))()

    async def repeat_event(self):
        node = self.node
        if self.ended and self.random.random() < 0.6:
            method = self.random.choice(("StopContainer", "RemoveContainer", "PostStartContainer"))
            send = node.report_stop if method == "StopContainer" else partial(node.send, method)
            await send(*self.random.choice(self.ended))
        elif container := self._pick(api.CONTAINER_RUNNING):
            method = self.random.choice(("StartContainer", "PostStartContainer", "PostUpdateContainer"))
            await node.send(method, self._pod_of(container), container)

    async def lose_reply(self):
        self.node.lose_next_reply = True

    async def disconnect(self):
        self.node.disconnect()

    async def kill(self):
        node, self.owners = self.node, {}
        intact = node.agent and node.agent.record_writer.is_current() and self.random.random() < 0.5
        if intact and node.agent.reconcilers.get(QuotaReconciler).progress() is not Progress.DONE:
            # A quota's original is recorded only once the lift has returned.
            self.pod_quotas_known.clear()
        node.kill()
        if not intact:
            self.pod_quotas_known.clear()
            record = node.store.pop(RECORD, b"")
            damaged = (
                record,
                record[: len(record) // 2],
                b"[]",
                record.replace(b'"format":1', b'"format":9'),
            )
            if self.random.random() < 0.7:
                node.store[RECORD] = self.random.choice((*damaged, record.replace(b"2", b"5")))

    async def restart_at_rest(self):
        """With its record and the cgroups in order, a new agent must move nobody."""
        node = self.node
        await self._catch_up()
        await asyncio.sleep(2)
        controller = node.connected and node.agent.controller
        if not (controller and controller.mode.places and self._is_at_rest()):
            return
        before = invariants.check_plan(node)
        node.kill()
        await node.connect()
        invariants.check_unmoved(node, before, invariants.check_plan(node))

    def _is_at_rest(self):
        node = self.node
        faultless = asyncio.get_running_loop().time() > self.faults_until and not self.suspects
        visible = node.agent.containers.keys() == node.containers.keys() and all(
            each.direct and each.started for each in node.agent.containers.values()
        )
        return (
            faultless
            and visible
            and node.agent.reconcilers.progress() is Progress.DONE
            and node.agent.record_writer.is_current()
        )

    async def hotplug(self):
        cpus = self.random.sample(range(1, 12), self.random.choice((1, 1, 2, 6)))
        self.offline = self.offline ^ frozenset(cpus) if self.random.random() < 0.7 else frozenset()
        self.trace(f"    offline {sorted(self.offline)}")
        self.owners = {}
        self.node.reconfigure(machine=catalogue.machine_of(self.spec, self.offline))

    async def configure(self):
        text = self.random.choice(catalogue.CONFIGURATIONS)
        self.trace(f"    {text!r}")
        self.node.reconfigure(settings=catalogue.settings_of(text))

    async def change_pod_info(self):
        node = self.node
        if node.pods:
            uid = self.random.choice(list(node.pods.values())).uid
            node.pod_infos[uid] = catalogue.draw_pod_info(self.random)
            if node.agent:
                node.agent.lifecycle.set_pod_info(uid, node.pod_infos[uid])

    async def break_writes(self):
        self.faults_until = float("inf")
        self.node.store.full = self.random.random() < 0.3
        self.node.update_fails = self._update_fails
        if container := self._pick():
            self.node.kernel.broken.add(parts_of(container)[: self.random.choice((None, None, -1))])

    def _update_fails(self, container):
        fails = self.node.has_cgroup(container) and self.random.random() < 0.3
        if fails:
            self._suspect(container)
        return fails

    async def stall(self):
        self.faults_until = float("inf")
        self.node.stall = lambda queue: self.random.choice((0, 0, 0, 0, 0.1, 1, 20))

    async def mend(self):
        node = self.node
        node.kernel.broken.clear()
        node.store.full = False
        node.stall, node.update_fails = (lambda queue: 0), (lambda container: False)
        self.faults_until = min(self.faults_until, asyncio.get_running_loop().time() + 30)

    async def drift(self):
        if (container := self._pick(api.CONTAINER_RUNNING)) and self.node.has_cgroup(container):
            name, value = self.random.choice(
                (("cpuset.cpus", ""), ("cpuset.cpus", "1-5"), ("cpuset.mems", "0"))
            )
            self.node.files(container)[name] = value
            self._suspect(container)

    def _suspect(self, container):
        self.suspects.add(container.id)
        self.owners.pop(container.id, None)

    async def use_memory(self):
        self.node.low_nodes = {self.random.choice((0, 1))} if self.random.random() < 0.3 else set()
        if (container := self._pick()) and self.node.has_cgroup(container):
            self.node.files(container)["memory.current"] = str(1 << 30)

    async def release(self):
        if agent := self.node.agent:
            agent.release.begin() if agent.controller.mode.stage is Stage.PLACING else agent.release.undo()
            self.node.disconnect()

    async def wait(self):
        seconds = self.random.choice((1, 1, 6, 6, 35))
        calm = self.node.connected and asyncio.get_running_loop().time() > self.faults_until
        await asyncio.sleep(seconds)
        if calm and seconds > 30:
            self.suspects.clear()

    async def _calm_down(self):
        node = self.node
        self.trace("calm")
        await self.mend()
        node.lose_next_reply, node.low_nodes = False, set()
        if not node.connected:
            await node.connect()
        node.agent.release.undo()
        if node.settings.apply == "observe":
            node.reconfigure(settings=catalogue.settings_of(""))
        await self._catch_up()
        await self._wait_for_stillness()
        invariants.check_converged(node, self.pod_quotas_known)

    async def _come_to_rest(self):
        """End the faults, and tell whether a connected agent has then written all that it has decided."""
        node, stalls = self.node, asyncio.get_running_loop().time() <= self.faults_until
        await self.mend()
        node.lose_next_reply = False
        await self._catch_up()
        await asyncio.sleep(_DRIFT_SECONDS + _STALL_SECONDS * stalls)
        return (
            node.connected
            and node.agent.controller.mode.places
            and node.agent.reconcilers.progress() is Progress.DONE
        )

    async def _catch_up(self):
        while self.late:
            await self.late.pop(0)()
        while container := self._pick(api.CONTAINER_CREATED):
            await self._start(container)

    async def _wait_for_stillness(self):
        node = self.node
        for _ in range(12):
            before = len(node.kernel.writes), len(node.updates)
            await asyncio.sleep(QUIET_SECONDS)
            # Changes that go through the runtime need some event to ride on.
            await node.report_stop(api.PodSandbox(), api.Container(id="unknown"))
            self._check()
            if before == (len(node.kernel.writes), len(node.updates)):
                return
        raise AssertionError(f"moves do not stop: {node.agent.heard[-4:]} {node.kernel.writes[-4:]}")

    async def _empty_the_node(self):
        for pod in list(self.node.pods.values()):
            await self._remove_pod(pod)
        await self._catch_up()
        await asyncio.sleep(700)
        invariants.check_nothing_left(self.node)
