"""Descheduling as a part of `nearfar scheduler`."""

import aiohttp
import pytest
from click.testing import CliRunner

from agent.cli import main, scheduler
from agent.kube.access import Access
from agent.scheduler.descheduler import descheduler
from agent.scheduler.descheduler.options import Descheduling
from agent.scheduler.service import Options, Service
from tests.support.apiserver import TOKEN
from tests.unit.kube.harness import running, until
from tests.unit.scheduler.descheduler.world import owned


def service_on(world, descheduling):
    access = Access(world.server.url, "-", token=TOKEN.encode())
    return Service(Options(access, ("127.0.0.1", 0), descheduling=descheduling))


async def metrics_of(service):
    async with aiohttp.request("GET", f"http://127.0.0.1:{service.port}/metrics") as reply:
        return await reply.text()


async def test_the_service_evicts_from_what_its_watches_tell(world, monkeypatch):
    monkeypatch.setattr(descheduler, "LOOK_SECONDS", 0.005)
    world.add_node("big")
    world.strand(owned("db"))
    service = service_on(world, Descheduling(after=0))
    async with running(service.run()):
        await until(lambda: world.server.objects("events"))
        assert 'nearfar_scheduler_evictions_total{result="evicted"} 1.0' in await metrics_of(service)
    assert world.evicted() == ["db"]


async def test_while_it_is_off_it_asks_for_nothing(world):
    world.add_node("big")
    world.strand(owned("db"))
    service = service_on(world, None)
    async with running(service.run()):
        await until(service.loaded.is_set)
        assert "evictions" not in await metrics_of(service)
    assert {x.resource for x in world.server.calls} == {"pods", "nodeplacements", "persistentvolumeclaims"}


@pytest.fixture
def invoke(monkeypatch):
    served = []

    async def serve(options):
        served.append(options.descheduling)

    monkeypatch.setattr(scheduler, "_serve", serve)
    monkeypatch.setattr(scheduler, "find_access", lambda *_: "access")
    monkeypatch.setattr(scheduler.gc, "set_threshold", lambda *_: None)
    monkeypatch.setattr(scheduler.daemons.LogWriter, "install", lambda *_: None)
    return lambda flags: (CliRunner().invoke(main.nearfar, f"scheduler --listen :0 {flags}"), served)


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        ("", None),
        ("--deschedule", Descheduling()),
        ("--deschedule-dry-run", Descheduling(dry_run=True)),
        (
            "--deschedule --deschedule-after 5 --deschedule-interval 1"
            " --deschedule-retries 0 --deschedule-lease a/b",
            Descheduling(5, 1, 0, "a/b"),
        ),
    ],
)
def test_flags(invoke, flags, wanted):
    assert invoke(flags)[1] == [wanted]


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--deschedule-after 5", "--deschedule-after needs --deschedule"),
        ("--deschedule --deschedule-after nan", "not a number"),
        ("--deschedule --deschedule-lease mine", "is not like kube-system/nearfar-descheduler"),
    ],
)
def test_bad_flags(invoke, flags, error):
    result, served = invoke(flags)
    assert (result.exit_code, served) == (2, [])
    assert error in result.output
