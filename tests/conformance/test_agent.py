"""`nearfar run`, as a process, against NRI's own library."""

import asyncio
import contextlib
import shlex
import signal
from pathlib import Path

import pytest

from tests.conformance.node import temporary_node
from tests.support.kubelet import make_container, make_pod, make_resources
from tests.support.runtime import PATIENCE, CallFailed
from topology.cpuset import parse_list
from topology.machine import Level
from topology.synthetic import synthetic_machine

MACHINE = synthetic_machine("sockets=2,nodes=2,cores=4,threads=2,memory=64Gi")


@pytest.fixture
def node():
    with temporary_node(MACHINE) as node:
        node.configure(startWaitSeconds=1.5)
        yield node


def exclusive(name, count=2, **options):
    pod = make_pod(name, cpu=count * 1000, **options)
    return pod, make_container(pod, cpu=count * 1000)


def sharer(name, **options):
    pod = make_pod(name, qos="Burstable", cpu=10, **options)
    return pod, make_container(pod, cpu=10)


def cpus_of(runtime, container):
    return parse_list(runtime.cpuset(container)[0]) or MACHINE.cpus


async def eventually(check):
    """Repeat an async check until it gives something true."""
    async with asyncio.timeout(PATIENCE):
        while not (outcome := await check()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    return outcome


async def test_the_life_of_an_exclusive_container(release, node):
    async with node.runtime(release) as runtime, node.process(node.nearfar()) as agent:
        await runtime.synchronized()
        web = await runtime.launch(*sharer("web"))
        db = await runtime.launch(*(pair := exclusive("db")))
        owned = cpus_of(runtime, db)
        assert owned.bit_count() == 2
        assert any(owned & ~zone.cpus == 0 for zone in MACHINE.zones[Level.NUMA])
        assert cpus_of(runtime, web) == MACHINE.cpus & ~owned

        await runtime.resize(db, make_resources(3000, 3000))
        assert cpus_of(runtime, db).bit_count() == 3
        assert cpus_of(runtime, db) & owned == owned

        await runtime.remove_pod(pair[0])

        async def given_back():
            return cpus_of(runtime, web) == MACHINE.cpus

        await eventually(given_back)
        assert any('registered as "90-nearfar' in text for _, text in runtime.log)
        assert runtime.complaints == []
        agent.send_signal(signal.SIGTERM)
        assert await agent.wait() == 0


async def test_a_refusal_reaches_the_runtime_and_the_plugin_stays(release, node):
    rules = {"nearfar/placement": "app: {nodeSelector: {disktype: ssd}}"}
    async with node.runtime(release) as runtime, node.process(node.nearfar()):
        await runtime.synchronized()
        with pytest.raises(CallFailed, match="disktype"):
            await runtime.launch(*exclusive("picky", annotations=rules))
        assert cpus_of(runtime, await runtime.launch(*exclusive("db"))).bit_count() == 2
        assert [entry["pod"] for entry in (await node.status())["refused"]] == ["picky"]


async def test_a_node_whose_state_is_over_4_mib(release, node):
    """The newest release splits it, and the oldest sends it whole."""
    async with node.runtime(release) as runtime:
        for number in range(300):
            await runtime.launch(*sharer(f"web-{number}", annotations={"filler": "x" * 30_000}))
        async with node.process(node.nearfar()):
            await runtime.synchronized()
            assert len((await node.status())["containers"]) == 300
            assert runtime.complaints == []


async def test_a_reply_with_hundreds_of_updates(release, node):
    node.configure(apply="runtime")
    async with node.runtime(release) as runtime, node.process(node.nearfar()):
        await runtime.synchronized()
        sharers = [await runtime.launch(*sharer(f"web-{number}")) for number in range(200)]
        pod, db = exclusive("db")
        await runtime.run_pod(pod)
        response = await runtime.create(pod, db)
        assert response.ByteSize() > 4 * 4096
        assert {cpus_of(runtime, web) for web in sharers} == {MACHINE.cpus & ~cpus_of(runtime, db)}
        assert runtime.complaints == []


@pytest.mark.parametrize("victim", ["runtime", "agent"])
async def test_a_restart_moves_nobody_and_places_who_came_meanwhile(release, node, victim):
    async with node.runtime(release) as runtime, contextlib.AsyncExitStack() as stack:
        agent = await stack.enter_async_context(node.process(node.nearfar()))
        await runtime.synchronized()
        residents = [await runtime.launch(*exclusive(f"db-{count}", count)) for count in (1, 2, 4)]
        before = [runtime.cpuset(container) for container in residents]

        if victim == "runtime":
            await runtime.shut_down()
            late = await runtime.launch(*exclusive("late"))
            await runtime.listen()
        else:
            agent.kill()
            await runtime.disconnected()
            late = await runtime.launch(*exclusive("late"))
            await stack.enter_async_context(node.process(node.nearfar()))
        await runtime.synchronized()

        async def placed():
            return cpus_of(runtime, late).bit_count() == 2

        await eventually(placed)
        assert [runtime.cpuset(container) for container in residents] == before
        assert not any(cpus_of(runtime, late) & cpus_of(runtime, container) for container in residents)


async def test_launched_by_the_runtime(release, node):
    runtime = node.runtime(release)
    (runtime.plugins / "conf.d").mkdir(parents=True)
    node.configure(reserved={"cpus": "0-23"})
    node.config.rename(runtime.plugins / "conf.d/nearfar.conf")
    command = [word for word in node.nearfar() if word not in ("--config", str(node.config))]
    launcher = runtime.plugins / "17-nearfar"
    launcher.write_text(f"#!/bin/sh\necho $$ >{node.home}/pid\nexec {shlex.join(command)} 2>{node.log}\n")
    launcher.chmod(0o755)

    async with runtime:
        owned = cpus_of(runtime, await runtime.launch(*exclusive("db")))
        assert owned.bit_count() == 2, node.log.read_text()
        assert owned & parse_list("0-23") == 0
        assert any("17-nearfar" in text for _, text in runtime.log)
        assert runtime.complaints == []

    async def ended():
        stat = Path(f"/proc/{(node.home / 'pid').read_text().strip()}/stat")
        try:
            return ") Z " in stat.read_text()  # noqa: ASYNC240
        except (FileNotFoundError, ProcessLookupError):
            return True

    await eventually(ended)
