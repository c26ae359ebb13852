"""What a container experiences, and the likely cause, in one sentence."""

from agent.cli.views import words
from agent.cli.views.owners import path_of
from agent.engine.report import Measured, Neighbour
from agent.text import listed
from topology.cpuset import parse_list

_LEAST_PART = 0.1
"""A share of the busiest neighbour's use. A neighbour that uses less is not named as a cause."""
_NOTABLE_FOREIGN_CPU = 50


def whole_wait(measured: Measured) -> float | None:
    """Return the share of time in which it waits for a CPU, whether a stranger or its own thread has it."""
    return None if measured.cpu_wait is None else measured.cpu_wait + (measured.cpu_queued or 0)


def culprits(measured: Measured) -> list[Neighbour]:
    sharers = [each for each in measured.neighbours if each.shares == "cpus"]
    most = max((each.cpu_use for each in sharers), default=0)
    return [each for each in sharers if each.cpu_use >= most * _LEAST_PART]


def experience(measured: Measured) -> str:
    facts = [f"uses {_cpus(measured.cpu_use or 0)}"]
    if _shows(wait := whole_wait(measured)):
        facts.append(f"waits for a CPU {words.percent(wait)} of the time")
    if _shows(measured.throttled):
        facts.append(f"is throttled {words.percent(measured.throttled)} of the time")
    if _shows(measured.remote_memory):
        facts.append(f"has {words.percent(measured.remote_memory)} of its memory on other NUMA nodes")
    if (foreign := measured.foreign_cpu or 0) >= _NOTABLE_FOREIGN_CPU:
        facts.append(f"loses {words.decimal(foreign / 1000)} of its exclusive CPUs to other work")
    return f"It {listed(facts, 'and')}; {_verdict(measured)}."


def _shows(share: float | None) -> bool:
    return round(100 * (share or 0)) > 0


def _cpus(milli: int) -> str:
    amount = words.decimal(milli / 1000)
    return f"{amount} {'CPU' if amount == '1' else 'CPUs'}"


def _verdict(measured: Measured) -> str:
    match measured.cause:
        case "quota":
            return "the likely cause is its own CPU limit, not a neighbour"
        case "cpus":
            cpus = words.count(parse_list(measured.cpus).bit_count(), "CPU")
            return f"the likely cause is too few CPUs: it keeps its {cpus} busy and still has work waiting"
        case "threads":
            return "its own threads wait for each other, as when its work comes in bursts"
        case "neighbours":
            names = [f"{path_of(each)} ({_cpus(each.cpu_use)})" for each in culprits(measured)]
            return f"the likely cause is that it shares its CPUs with {listed(names, 'and')}"
        case "host":
            return "no container on its CPUs is busy enough, so the likely cause is a process of the host"
        case "memory":
            return "that far memory is likely to slow it"
    if measured.cpu_wait is None:
        return "this kernel does not say whether it waits for a CPU (see `nearfar doctor`)"
    return "nothing seems to hold it back"
