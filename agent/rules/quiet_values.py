"""The values of the annotations about quiet CPUs: nri-plugins' irq-affinity, and CRI-O's."""

import re
from collections.abc import Mapping

from agent.documents.node import Node
from agent.rules import size_limits
from agent.rules.model import CrioRequest, IrqAffinity
from agent.rules.reading import Finding, Reading, short_list
from agent.text import listed, quoted

CRIO_DOMAIN = ".crio.io"
_SWITCH = {"disable": "disable", "true": "disable", "enable": "", "false": ""}
_SWITCHES = {
    "cpu-load-balancing": _SWITCH,
    "irq-load-balancing": _SWITCH | {"housekeeping": "housekeeping"},
    "cpu-quota": _SWITCH,
}
_CRIO_NAMES = (*_SWITCHES, "cpu-c-states", "cpu-freq-governor", "cpu-shared")
CRIO_KEY = re.compile(f"(?:{'|'.join(_CRIO_NAMES)}){re.escape(CRIO_DOMAIN)}(?:/.*)?", re.DOTALL)
"""Such as cpu-quota.crio.io, or cpu-quota.crio.io/db for one container."""
_LATENCY = re.compile("max_latency:([1-9][0-9]{0,8})")
GOVERNOR = "[a-z][a-z0-9_-]{0,14}"


def read_irq_affinity(node: Node, reading: Reading) -> IrqAffinity:
    if isinstance(node.value, str) and not node.is_null:
        raise node.must_be('a mapping such as "claim: [eth0-*]"')
    fields = node.fields(("claim", "mask", "mode"), any_case=True)

    def patterns(name: str) -> tuple[str, ...]:
        items = short_list(fields[name]) if name in fields else []
        for item in items:
            if reading.admit_pattern(item.text(size_limits.TEXT_LENGTH), item.line).malformed:
                raise item.error(f"the pattern {quoted(item.text())} is malformed")
        return tuple(item.text() for item in items)

    mask_wins = "mode" in fields and fields["mode"].choice(("mask-first", "claim-first")) == "claim-first"
    return IrqAffinity(patterns("claim"), patterns("mask"), mask_wins)


def crio_findings(annotations: Mapping[str, str]) -> list[Finding]:
    faults = ((key, _fault(key.partition(CRIO_DOMAIN)[0], value)) for key, value in annotations.items())
    return [Finding(key, 0, cause) for key, cause in faults if cause]


def read_crio(annotations: Mapping[str, str], container: str | None) -> tuple[CrioRequest, list[Finding]]:
    """Return what CRI-O's annotations ask for one container. A key that names it wins."""
    values: dict[str, str] = {}
    findings = []
    for name in _CRIO_NAMES:
        keys = (f"{name}{CRIO_DOMAIN}/{container}",) if container else ()
        if key := next((key for key in (*keys, name + CRIO_DOMAIN) if key in annotations), None):
            if cause := _fault(name, annotations[key]):
                findings.append(Finding(key, 0, cause))
            else:
                values[name] = _SWITCHES.get(name, {}).get(annotations[key], annotations[key])
    c_states = values.get("cpu-c-states", "")
    limit = _LATENCY.fullmatch(c_states)
    request = CrioRequest(
        no_load_balancing=bool(values.get("cpu-load-balancing")),
        no_interrupts=bool(values.get("irq-load-balancing")),
        housekeeping=values.get("irq-load-balancing") == "housekeeping",
        no_quota=bool(values.get("cpu-quota")),
        resume_latency=int(limit[1]) if limit else 0 if c_states == "disable" else None,
        governor=values.get("cpu-freq-governor"),
        shared_cpus=values.get("cpu-shared") == "enable",
    )
    return request, findings


def _fault(name: str, value: str) -> str:
    if name in _SWITCHES:
        fits, wanted = value in _SWITCHES[name], listed(_SWITCHES[name])
    elif name == "cpu-c-states":
        fits = value in ("enable", "disable") or bool(_LATENCY.fullmatch(value))
        wanted = "enable, disable or max_latency:MICROSECONDS"
    elif name == "cpu-freq-governor":
        fits, wanted = bool(re.fullmatch(GOVERNOR, value)), "a governor's name, such as performance"
    else:
        fits, wanted = value in ("enable", "disable"), "enable or disable"
    return "" if fits else f"the value must be {wanted}, not {quoted(value)}"
