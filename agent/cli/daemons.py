"""What the commands that run until SIGTERM have in common."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import click

from agent.daemon.system.logs import LogWriter

LEVELS = ("debug", "info", "warning", "error")
_Command = TypeVar("_Command", bound=Callable[..., Any])


def address(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[str | None, int] | None:
    if not text and not param.required:
        return None
    host, colon, port = (text or "").rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 65536):
        raise click.BadParameter(f"{text!r} is not like 127.0.0.1:9464, [::1]:9464 or :9464")
    return host.strip("[]") or None, int(port)


kubeconfig = click.option(
    "--kubeconfig",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="How to reach the API server from outside a pod.",
)
metrics_address = click.option(
    "--metrics-address",
    metavar="HOST:PORT",
    callback=address,
    help="Also serve metrics and probes, and nothing else, on this TCP address.",
)


def log_options(command: _Command) -> _Command:
    level = click.option("--log-level", type=click.Choice(LEVELS), default="info", show_default=True)
    form = click.option(
        "--log-format",
        type=click.Choice(("auto", "json", "text")),
        default="auto",
        show_default=True,
        help="auto is text on a terminal, and otherwise JSON.",
    )
    return level(form(command))


@contextmanager
def logging_to_stderr(level: str, form: str) -> Iterator[None]:
    logs = LogWriter(2, as_json=form == "json" or (form == "auto" and not os.isatty(2)))
    logs.install(logging.getLevelNamesMapping()[level.upper()])
    try:
        yield
    finally:
        logs.close()


async def until_signal(work: Coroutine[Any, Any, None]) -> None:
    running = asyncio.create_task(work)

    def stop() -> None:
        if not running.cancelling():
            running.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await running
