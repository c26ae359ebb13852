"""The options of `nearfar scheduler` that are about descheduling."""

import re
from typing import Any

import click
from click.core import ParameterSource

from agent.cli.options import F, a_number
from agent.scheduler.descheduler.options import Descheduling

_USUAL = Descheduling()
_PREFIX = "deschedule_"
_LABEL = "[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?"
_LEASE = re.compile(rf"{_LABEL}/{_LABEL}(?:\.{_LABEL})*")


def _lease(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if not _LEASE.fullmatch(text):
        raise click.BadParameter(f"{text!r} is not like {_USUAL.lease}")
    return text


def options(command: F) -> F:
    seconds: dict[str, Any] = {"type": click.FloatRange(0, 86400), "callback": a_number, "metavar": "SECONDS"}
    declared = (
        click.option("--deschedule", is_flag=True, help="Evict stranded pods that another node would take."),
        click.option("--deschedule-dry-run", is_flag=True, help="Only log and count the evictions."),
        _setting("after", "How long a pod must have been refused, or have violated a rule.", **seconds),
        _setting("interval", "The least time between two evictions.", **seconds),
        _setting(
            "retries",
            "How often to evict again for one owner after an eviction that did not help.",
            type=click.IntRange(0, 100),
            metavar="COUNT",
        ),
        _setting("lease", "The Lease that records the evictions.", callback=_lease, metavar="NAMESPACE/NAME"),
    )
    for option in reversed(declared):
        command = option(command)
    return command


def _setting(name: str, text: str, **more: Any) -> Any:
    return click.option(
        f"--deschedule-{name}", default=getattr(_USUAL, name), show_default=True, help=text, **more
    )


def gathered(given: dict[str, Any]) -> dict[str, Any]:
    """Return the command's arguments, with these options as the one argument `descheduling`."""
    rest = dict(given)
    own = {name.removeprefix(_PREFIX): rest.pop(name) for name in given if name.startswith(_PREFIX)}
    if rest.pop("deschedule") or own["dry_run"]:
        return rest | {"descheduling": Descheduling(**own)}
    for name in own:
        if click.get_current_context().get_parameter_source(_PREFIX + name) is not ParameterSource.DEFAULT:
            raise click.UsageError(f"--deschedule-{name} needs --deschedule or --deschedule-dry-run")
    return rest
