"""A scrape of the running agent: what it names, and how it gives way to the runtime."""

import asyncio

from agent.daemon import status_source
from agent.engine import engine
from agent.status.metrics import Metrics
from agent.status.routes import Routes, dispatch
from tests.unit.daemon.rig import eventually


async def scrape(rig):
    response = await dispatch(Routes(rig.service.status_source, Metrics()).public, "GET", "/metrics")
    return response.body.decode()


async def test_a_reload_switches_the_series_of_containers_on_and_off(rig):
    await rig.start()
    await rig.sharer("web")
    await rig.exclusive("db")
    assert "pod=" not in await scrape(rig)
    rig.configure("metrics: {perContainer: true, maxContainers: 1}")
    await eventually(rig.service.status_source.most_containers_in_metrics)
    text = await scrape(rig)
    assert 'nearfar_container_exclusive_cpus{container="app",namespace="default",pod="db"} 2.0' in text
    assert 'pod="web"' not in text and "nearfar_left_out_containers 1.0" in text
    rig.configure("metrics: {maxContainers: 1}")
    await eventually(lambda: not rig.service.status_source.most_containers_in_metrics())
    assert "pod=" not in await scrape(rig)


async def test_the_loop_runs_between_the_steps_of_a_scrape_even_if_the_runtime_never_rests(rig, monkeypatch):
    monkeypatch.setattr(status_source, "SLICE_SECONDS", 0)
    await rig.start()
    for number in range(4):
        await rig.sharer(f"web-{number}")
    rig.service.core.rebalance_loop.runtime_is_calling = lambda: True
    turn, turns_of_steps = 0, []

    def noting(step):
        def noted(*arguments):
            turns_of_steps.append(turn)
            return step(*arguments)

        return noted

    monkeypatch.setattr(engine, "entry_of", noting(engine.entry_of))
    monkeypatch.setattr("agent.status.metrics.generate_latest", noting(lambda _: b"\n\n"))
    scraping = asyncio.create_task(scrape(rig))
    while not scraping.done():
        turn += 1
        await asyncio.sleep(0)
    await scraping
    assert len(set(turns_of_steps)) == len(turns_of_steps) > 20


async def test_a_rolling_report_goes_on_after_a_change_and_is_then_not_kept(rig):
    await rig.start()
    _, gone, _ = await rig.sharer("first"), await rig.sharer("gone"), await rig.sharer("last")
    steps = rig.service.core.engine.rolling_report()
    assert next(steps) is None
    await rig.runtime.remove(gone)
    await rig.sharer("new")
    assert next(steps) is None
    assert [each.pod for each in next(steps).containers] == ["first", "last"]
    assert [each.pod for each in rig.status().containers] == ["first", "last", "new"]
