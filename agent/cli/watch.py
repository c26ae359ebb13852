"""`nearfar status --watch`: in place on a terminal; in a pipe, a page or a line of JSON for each change."""

import signal
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from time import sleep, strftime

from msgspec.structs import replace
from rich.control import Control
from rich.text import Text

from agent.cli import client
from agent.cli.errors import UnusableInput, warn
from agent.cli.output import print_json
from agent.cli.views.page import FAINT, WARNING, Screen, line
from agent.cli.views.placement import placement_lines
from agent.status.source import Status


def follow(socket: Path, interval: float, as_json: bool, everything: bool) -> None:
    screen = Screen()
    # SIGTERM too must give the terminal its screen and cursor back.
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, handler)
        looks = _looks(socket, client.get(socket, "/v1/status", Status), interval)
        if screen.console.is_terminal and not screen.console.is_dumb_terminal and not as_json:
            _redraw(looks, screen, everything)
        else:
            _append(looks, screen, as_json)


def _looks(socket: Path, first: Status, interval: float) -> Iterator[Status | str]:
    """Yield a status, or why there is none. An agent that restarts is waited for."""
    yield first
    while True:
        sleep(interval)
        try:
            yield client.get(socket, "/v1/status", Status)
        except UnusableInput as error:
            yield f"waiting for the agent: {error.message}"


def _append(looks: Iterator[Status | str], screen: Screen, as_json: bool) -> None:
    previous = None
    for look in looks:
        if previous == (previous := _placement(look)):
            continue
        if isinstance(look, str):
            warn(look)
        elif as_json:
            print_json(look, indent=None)
        else:
            screen.show(
                [line(strftime("--- %Y-%m-%d %H:%M:%S")), *placement_lines(look, screen.page()), Text()]
            )


def _placement(look: Status | str) -> Status | str:
    """Measurements change at every interval, and are no change of the placement."""
    if isinstance(look, str):
        return look
    containers = tuple(replace(each, measured=None) for each in look.containers)
    return replace(look, containers=containers, measured=None)


def _redraw(looks: Iterator[Status | str], screen: Screen, everything: bool) -> None:
    drawn = None
    with screen.console.screen() as display:
        for look in looks:
            size = screen.console.size
            if (look, size) == drawn:
                continue
            drawn = look, size
            page = screen.page(everything)
            lines = (
                page.wrap("", (look, WARNING)) if isinstance(look, str) else list(placement_lines(look, page))
            )
            if len(lines) > size.height:
                hidden = len(lines) - size.height + 1
                lines[size.height - 1 :] = [
                    line((f"{hidden} more lines; `nearfar status` shows them", FAINT))
                ]
            frame = screen.joined(lines)
            frame.no_wrap, frame.overflow = True, "crop"
            screen.console.control(Control.home())
            display.update(frame)
