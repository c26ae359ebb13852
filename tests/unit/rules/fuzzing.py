"""What must hold for any input. The seeded tests call these, and a coverage-guided fuzzer can too."""

from contextlib import suppress

from agent.rules.compile import compile_pod
from agent.rules.glob import Glob, has_wildcard
from agent.workload.quantity import QuantityError, parse_bytes, parse_cpu
from tests.unit.rules.subjects import CACHE, matches


def check_annotation(key, text):
    compiled = compile_pod({key: text}, {"app": "web"})
    for name in ("other", *compiled.names[:4]):
        rules = compiled.for_container(name)
        words = [*rules.warnings, rules.refusal or "", *(rule.target for rule in rules.peers + rules.cpus)]
        assert all(word.isprintable() and len(word) < 1200 for word in words)
        assert rules.refusal is None or key == "nearfar/placement"
        for rule in rules.peers:
            assert 0 <= rule.weight <= 1000
            anchors = [condition.anchor for condition in rule.conditions if condition.anchor]
            assert not matches(rule) or all(CACHE.lookup(key) in values for key, values in anchors)


def check_glob(pattern, text):
    glob = Glob(pattern)
    matched = glob.matches(text)
    assert not (matched and glob.malformed)
    assert has_wildcard(pattern) or matched == (pattern == text)
    assert Glob("".join(f"\\{char}" for char in text)).matches(text)


def check_quantity(text):
    with suppress(QuantityError):
        size, milli = parse_bytes(text), parse_cpu(text)
        assert size == -(-milli // 1000) >= 0
        assert parse_cpu(f"{milli}m") == milli
