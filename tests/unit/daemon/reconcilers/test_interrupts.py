"""Interrupts and irqbalance, on the simulation's host."""

import asyncio
import errno

import pytest

from agent.daemon.reconcilers.interrupts.affinities import format_mask, place_for
from tests.simulation.quiet_kernel import DEFAULT_AFFINITY, Irqbalance, affinity_file
from tests.unit.daemon.reconcilers.quiet_scene import WAYS, QuietScene
from tests.unit.daemon.scenes import virtual
from topology.cpuset import format_list, lowest

ON = "quiet: {default: interrupts, claimableInterrupts: ['eth1-*']}"


@pytest.mark.parametrize(
    ("original", "open_cpus", "node", "place"),
    [
        (0xFF, 0xF3, 0x0F, 0xF3),
        (0x0C, 0xF3, 0x0F, 0x03),
        (0x1C, 0xF3, 0x0F, 0x03),
        (0x0C, 0xF0, 0x0F, 0xF0),
        (0x30, 0xEF, 0x0F, 0x20),
        (0x0C, 0xF3, 0, 0xF3),
    ],
)
def test_an_interrupt_stays_on_its_node_where_that_has_other_cpus(original, open_cpus, node, place):
    assert place_for(original, open_cpus, node) == place


def test_a_mask_has_words_of_32_bits_and_no_more_than_it_needs():
    masks = [format_mask(cpus) for cpus in (0xF3, 1 << 31, 1 << 32, 1 << 67 | 1)]
    assert masks == ["f3", "80000000", "1,00000000", "8,00000000,00000001"]


@pytest.mark.parametrize("how", WAYS)
@virtual
async def test_old_and_new_interrupts_leave_and_come_back(how):
    scene = await QuietScene.begin(ON)
    host = scene.host
    host.add_interrupt(5, "eth0")
    host.add_interrupt(6, "nvme0q1", managed=True)
    before = dict(host.files)
    db = await scene.exclusive("db")
    rest = 0xFF & ~scene.cpus(db)
    assert (host.affinity(5), host.files[DEFAULT_AFFINITY]) == (rest, f"{rest:x}")
    assert scene.report(db).level == "interrupts"
    assert "6 (nvme0q1); booting with isolcpus=managed_irq," in scene.report(db).remaining[0]

    host.add_interrupt(7, "by-default")
    host.add_interrupt(8, "by-its-driver", cpus=scene.cpus(db))
    own = host.affinity(8)
    await asyncio.sleep(6)
    assert (host.affinity(7), host.affinity(8)) == (rest, rest)
    writes = len(host.writes)
    await asyncio.sleep(20)
    assert len(host.writes) == writes

    await scene.undo(how, db)
    assert before.items() <= host.files.items()
    assert (host.affinity(7), host.affinity(8)) == (0xFF, own)
    assert "interrupts" not in scene.agent.reconcilers.save()


@virtual
async def test_nothing_moves_until_the_originals_are_on_disk():
    scene = await QuietScene.begin(ON)
    scene.host.add_interrupt(5, "eth0")
    scene.store.full = True
    db = await scene.exclusive("db")
    await asyncio.sleep(30)
    assert (scene.host.writes, scene.kernel.lists(), scene.report(db).level) == ([], {}, "none")
    scene.store.full = False
    await asyncio.sleep(11)
    assert scene.report(db).level == "interrupts"


@virtual
async def test_an_interrupt_that_fails_to_move_lowers_the_level():
    scene = await QuietScene.begin(ON)
    scene.host.add_interrupt(5, "eth0")
    scene.host.refusals[affinity_file(5)] = errno.ENOSPC
    db = await scene.exclusive("db")
    assert scene.report(db).level == "processes"
    assert scene.report(db).remaining[0] == "interrupts that could not be moved: 5 (eth0)"
    assert scene.agent.reconcilers.warnings(None) == ["interrupt 5 could not be moved (ENOSPC)"]
    scene.host.refusals.clear()
    await asyncio.sleep(6)
    assert (scene.report(db).level, scene.agent.reconcilers.warnings(None)) == ("interrupts", [])


@virtual
async def test_irqbalance_keeps_its_own_ban_and_is_told_again_after_a_restart():
    scene = await QuietScene.begin(ON)
    host = scene.host
    host.add_interrupt(5, "eth0")
    host.irqbalance = Irqbalance(1, own_ban=0x01)
    db = await scene.exclusive("db")
    assert host.irqbalance.ban == 0x01 | scene.cpus(db)
    host.irqbalance = Irqbalance(2)
    await asyncio.sleep(6)
    assert host.irqbalance.ban == scene.cpus(db)

    host.balance(0xFF)
    chosen = host.affinity(5)
    await asyncio.sleep(20)
    assert host.affinity(5) == chosen, "the agent does not fight over the open CPUs"

    # Its answer still shows the old ban when the next container comes.
    await scene.undo("stop", db)
    small = await scene.exclusive("small", cpus=1)
    assert host.irqbalance.ban == scene.cpus(small)
    await scene.undo("stop", small)
    assert host.irqbalance.ban == 0


@virtual
async def test_a_claim_gets_only_what_the_operator_has_opened():
    scene = await QuietScene.begin(ON)
    host = scene.host
    host.irqbalance = Irqbalance(1)
    for number, name in enumerate(("eth1-rx", "eth1-tx", "nvme0q0"), 5):
        host.add_interrupt(number, name)
    rule = "{claim: ['eth1-*', 7, 'eth9*'], mask: ['*-tx'], mode: claim-first}"
    db = await scene.exclusive("db", annotations={"irq-affinity.resource-policy.nri.io/pod": rule})
    cpus = scene.cpus(db)
    assert [host.affinity(number) for number in (5, 6, 7)] == [cpus, 0xFF & ~cpus, 0xFF & ~cpus]
    assert (host.irqbalance.ignored, scene.report(db).level) == ("5", "interrupts")
    assert "interrupts that it asked for: 5 (eth1-rx)" in scene.report(db).remaining
    assert '"7" matches interrupts that quiet.claimableInterrupts leaves out' in scene.warnings(db)
    assert '"eth9*" matches no interrupt' in scene.warnings(db)
    await scene.undo("stop", db)
    assert (host.affinity(5), host.irqbalance.ignored) == (0xFF, "")


@virtual
async def test_housekeeping_spares_the_first_core():
    scene = await QuietScene.begin("quiet: {allowed: interrupts}")
    scene.host.add_interrupt(5, "eth0")
    db = await scene.exclusive("db", cpus=4, annotations={"irq-load-balancing.crio.io": "housekeeping"})
    spared = scene.host.affinity(5) & scene.cpus(db)
    assert (spared.bit_count(), lowest(spared)) == (2, lowest(scene.cpus(db))), format_list(spared)


CLAIM = {"irq-affinity.resource-policy.nri.io/pod": "{claim: ['eth1-*']}"}


@pytest.mark.parametrize("how", WAYS)
@virtual
async def test_a_claim_adds_to_the_interrupts_that_irqbalance_bans_and_gives_them_back(how):
    scene = await QuietScene.begin(ON)
    scene.host.irqbalance = balancer = Irqbalance(1, ignored="0 9")
    scene.host.add_interrupt(5, "eth1-rx")
    db = await scene.exclusive("db", annotations=CLAIM)
    assert balancer.ignored == "0 5 9"
    await scene.restart()
    await scene.undo(how, db)
    assert balancer.ignored == "0 9"


@virtual
async def test_a_list_that_irqbalance_would_cut_short_is_not_sent():
    scene = await QuietScene.begin(ON)
    scene.host.irqbalance = balancer = Irqbalance(1, ignored="900")
    for number in range(100, 230):
        scene.host.add_interrupt(number, f"eth1-{number}")
    db = await scene.exclusive("db", annotations=CLAIM)
    assert (balancer.ignored, balancer.ban) == ("900", scene.cpus(db))
    assert "too long" in " ".join(scene.agent.reconcilers.warnings(None))


@pytest.mark.parametrize("trouble", ["an interrupt cannot be moved", "it bans a hot CPU"])
@virtual
async def test_irqbalance_is_not_kept_from_its_work_by_repeated_bans(trouble):
    scene = await QuietScene.begin(ON)
    host = scene.host
    host.irqbalance = balancer = Irqbalance(1)
    host.add_interrupt(5, "eth0")
    if trouble == "an interrupt cannot be moved":
        host.refusals[affinity_file(5)] = errno.ENOSPC
    db = await scene.exclusive("db")
    balancer.shown = scene.cpus(db) | (trouble == "it bans a hot CPU")
    commands = balancer.commands
    await asyncio.sleep(30)
    assert balancer.commands == commands
