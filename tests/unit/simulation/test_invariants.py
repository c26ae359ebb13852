"""Each check of the simulation can fail: a fault is planted, and that very check must notice it."""

import ast
import gc
import traceback
from pathlib import Path

import pytest

from tests.simulation import episode, hard_rules
from tests.unit.simulation.faults import FAULTS

SEEDS = range(100)


def nodes_in(path, *kinds):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, kinds)]


CHECKS = {
    (path, range(node.lineno, node.end_lineno + 1)): ast.unparse(node)
    for path in Path(episode.__file__).parent.glob("*.py")
    for node in nodes_in(path, ast.Assert, ast.Raise)
    if isinstance(node, ast.Assert) or "AssertionError" in ast.unparse(node)
}
RULE_WORDS = {ast.literal_eval(node.value) for node in nodes_in(Path(hard_rules.__file__), ast.Yield)}


@pytest.fixture(autouse=True, scope="module")
def without_leftovers():
    """A failed episode leaves pending tasks, which must not end in the middle of another test."""
    yield
    gc.collect()


def failed_checks(error):
    """Yield the source of the check that raised this, and of those that caused it."""
    while error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        for (path, lines), source in CHECKS.items():
            if path == Path(frame.filename) and frame.lineno in lines:
                yield source, error
        error = error.__cause__


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_fails_its_check(monkeypatch, fault):
    monkeypatch.setattr(episode, "STEPS", {"create": 3} | dict.fromkeys(fault.steps, 1))
    fault.plant(monkeypatch)
    others = set()
    for seed in SEEDS:
        try:
            episode.simulate(seed, 25, kind=fault.kind)
        except AssertionError as raised:
            # On some seeds another check notices first.
            for source, error in failed_checks(raised):
                if fault.check in source and fault.says in str(error):
                    return
                others.add(source)
    pytest.fail(f"the check never failed; these did: {others}")


def test_every_check_has_a_planted_fault():
    assert [source for source in CHECKS.values() if not any(x.check in source for x in FAULTS.values())] == []


def test_every_fault_names_one_check():
    named = {name: sum(fault.check in source for source in CHECKS.values()) for name, fault in FAULTS.items()}
    assert named == dict.fromkeys(FAULTS, 1)


def test_every_hard_rule_has_a_planted_fault():
    assert {fault.says for fault in FAULTS.values() if fault.says} == RULE_WORDS
