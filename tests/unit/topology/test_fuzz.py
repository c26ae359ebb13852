import json
import random

import pytest

from tests.support.sysfs import Tree
from tests.unit.topology.fuzz import check_list
from topology.describe import describe, from_description
from topology.errors import TopologyError
from topology.synthetic import synthetic_machine

LIST_PIECES = [*"0123456789,,--  \n\0\x1c+_x", "65535", "65536", "0" * 11, "\N{ARABIC-INDIC DIGIT ONE}"]
KEYS = ["sockets", "dies", "numa", "l3", "cores", "threads", "memory", "pmem", "hbm", "hugepages", "offline"]
KEYS += ["isolated", "efficiency", "nic", "gpu", "disk", "core\x1b", ""]
VALUES = [
    "1",
    "1",
    "2",
    "2",
    "3",
    "0",
    "0-1",
    "1,2",
    "2Gi",
    "1.5G",
    "a@0",
    "@",
    "-1",
    "9" * 30,
    "",
    "\x1b",
    "2x2",
]
DAMAGE = ["", "-1", "0", "1", "0-1", "7-3", "ffffffff", "0-65535", "9" * 5000, "\0", "10 x", "\N{SNOWMAN}"]


def survives_description(machine):
    """from_description also checks that the zones of each level divide the CPUs."""
    return from_description(json.loads(json.dumps(describe(machine)))) == machine


def test_any_text_is_read_as_a_plain_reading_would_or_refused():
    dice = random.Random(1)
    for _ in range(3000):
        check_list("".join(dice.choices(LIST_PIECES, k=dice.randrange(7))))


def test_any_spec_gives_a_sound_machine_or_a_printable_error():
    dice = random.Random(2)
    built = 0
    for _ in range(3000):
        items = [
            dice.choice(KEYS) + dice.choice("====: ") + dice.choice(VALUES) for _ in range(dice.randint(1, 3))
        ]
        spec = dice.choice(", ").join(items)
        try:
            machine = synthetic_machine(spec)
        except TopologyError as error:
            assert str(error).isprintable(), spec
        else:
            assert survives_description(machine), spec
            built += 1
    assert built > 100


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_tree_gives_a_sound_machine_or_an_error(tmp_path, seed):
    dice = random.Random(seed)
    tree = Tree(tmp_path, "2x1x2x2,pmem=32Gi,hugepages=1Gi,nic=1")
    files = [path for path in tree.matching("devices/**/*") if path.is_file()]
    previous = tree.read()
    for _ in range(15):
        saved = {path: path.read_bytes() for path in dice.sample(files, 25)}
        for path in saved:
            path.unlink()
            if dice.random() < 0.6:
                path.write_text(dice.choice(DAMAGE), encoding="utf-8")
        try:
            previous = tree.read(previous)
        except TopologyError as error:
            assert "no online CPU" in str(error)
        assert survives_description(previous)
        for path, data in saved.items():
            path.unlink(missing_ok=True)
            path.write_bytes(data)
