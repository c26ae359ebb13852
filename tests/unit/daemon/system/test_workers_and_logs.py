import asyncio
import json
import logging
import os
import threading

import pytest
import structlog

from agent.daemon.system import logs as log_module
from agent.daemon.system.logs import LogWriter
from agent.daemon.system.workers import ThreadQueue, run_on


@pytest.fixture
async def queue():
    return ThreadQueue(asyncio.get_running_loop(), "test")


async def test_work_runs_off_the_loop_and_its_error_comes_back(queue):
    assert await run_on(queue, threading.current_thread) is not threading.current_thread()
    with pytest.raises(ZeroDivisionError):
        await run_on(queue, lambda: 1 / 0)


async def test_work_before_and_behind_a_stall_is_delivered(queue):
    resume = threading.Event()
    before, stalled, behind = (asyncio.create_task(run_on(queue, work)) for work in (int, resume.wait, str))
    assert (await before, await behind, await run_on(queue, list)) == (0, "", [])
    assert not stalled.done()
    resume.set()
    assert await stalled


async def test_a_callback_that_raises_loses_no_other_result(queue):
    faults = []
    asyncio.get_running_loop().set_exception_handler(
        lambda loop, context: faults.append(context["exception"])
    )
    queue.submit(int, lambda result: 1 / result)
    assert await run_on(queue, str) == ""
    await run_on(queue, str)
    assert [type(fault) for fault in faults] == [ZeroDivisionError]


@pytest.fixture
def restored_logging():
    config, handlers, level = structlog.get_config().copy(), logging.root.handlers[:], logging.root.level
    logging.root.handlers.clear()
    yield
    structlog.configure(**config)
    logging.captureWarnings(False)
    logging.root.handlers[:], logging.root.level = handlers, level


@pytest.mark.parametrize("as_json", [True, False], ids=["json", "text"])
def test_no_control_character_reaches_the_log(tmp_path, restored_logging, as_json):
    hostile = "a\x1b[2J\nforged\x9b\u202e"
    with open(tmp_path / "log", "wb") as file:
        writer = LogWriter(file.fileno(), as_json)
        writer.install(logging.INFO)
        log = structlog.get_logger()
        log.debug("too quiet")
        log.info(hostile, container=hostile)
        log.error("failed", exc_info=ValueError(hostile))
        logging.getLogger("library").warning("%s of 100%%", hostile)
        writer.close(60)
    lines = (tmp_path / "log").read_text().split("\n")[:-1]
    assert all(line.isprintable() and not line.startswith("forged") for line in lines)
    assert "too quiet" not in "".join(lines)
    assert "ValueError" in "".join(lines)
    if as_json:
        first, _, third = map(json.loads, lines)
        assert (first["level"], first["container"], third["event"]) == ("info", hostile, f"{hostile} of 100%")


def test_a_stalled_reader_loses_lines_and_blocks_nobody(monkeypatch):
    monkeypatch.setattr(log_module, "MOST_WAITING", 10)
    reading, writing = os.pipe()
    writer = LogWriter(writing, as_json=True)
    for _ in range(100):
        writer.put("info", {"event": "x" * 100_000})
    kept = lost = 0
    with open(reading) as reader:
        while kept + lost < 100:
            count = json.loads(reader.readline()).get("lines_lost", 0)
            kept, lost = kept + (not count), lost + count
    writer.close(60)
    os.close(writing)
    assert (kept + lost, kept <= 12) == (100, True)
