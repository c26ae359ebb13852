"""When an original counts as being on disk."""

import asyncio
from types import SimpleNamespace

from agent.daemon.reconcilers.passes import Pass, Passes
from tests.simulation.process import Counts
from tests.simulation.virtual_time import ProcessClock
from tests.unit.daemon.scenes import virtual


@virtual
async def test_an_original_that_was_dropped_and_noted_again_during_a_save_needs_another():
    saves, may_write, wanted = [], [], True
    services = SimpleNamespace(
        clock=ProcessClock(),
        metrics=Counts(),
        host=SimpleNamespace(boot_id=str),
        progressed=list,
        save_soon=list,
        save_then=saves.append,
    )

    def work(originals):
        may_write.append(originals.keep("file", "0")) if wanted else originals.forget("file")

    def submit(job, done):
        asyncio.get_running_loop().call_soon(lambda: done(job()))

    passes = Passes("file", services, SimpleNamespace(submit=submit), lambda: Pass(work, lambda _: None))
    for wanted in (True, False, True):  # noqa: B007 (`work` reads it)
        passes.changed()
        await asyncio.sleep(0.1)
    # The record may have been taken while it lacked the original.
    for expected in (False, True):
        saves.pop()()
        await asyncio.sleep(0.1)
        assert may_write[-1] is expected
