import re
from pathlib import Path

from topology.synthetic import synthetic_machine
from topology.sysfs import read_machine

PAGE = (Path(__file__).parents[3] / "docs/hardware.md").read_text(encoding="utf-8")


def test_the_specs_give_the_machines_shown():
    rows = re.findall(r"^\| `(\S+)` \| (\d+) \| (\d+) \|", PAGE, re.MULTILINE)
    assert len(rows) >= 5
    for spec, cpus, nodes in rows:
        machine = synthetic_machine(spec)
        assert (machine.cpus.bit_count(), len(machine.nodes)) == (int(cpus), int(nodes)), spec


def test_the_program_writes_a_tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGE, re.DOTALL)[1])
    assert read_machine(Path("sys")) == synthetic_machine("2x2x4x2")
