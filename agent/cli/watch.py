"""Following an agent's status, for `status --watch` and `top`."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import sleep, strftime

from msgspec.structs import replace
from rich.control import Control
from rich.text import Text

from agent.cli import client
from agent.cli.errors import UnusableInput, warn
from agent.cli.output import print_json
from agent.cli.views.page import FAINT, WARNING, Page, Screen, line
from agent.cli.views.placement import placement_lines
from agent.status.source import Status


def follow(socket: Path, interval: float, as_json: bool, everything: bool) -> None:
    """`nearfar status --watch`: in a pipe, a page or a line of JSON for each change."""
    screen = Screen()
    with watching(socket, client.get(socket, "/v1/status", Status), interval) as looks:
        if screen.can_redraw and not as_json:
            redraw(looks, screen, _placement_frame, everything)
        else:
            _append(looks, screen, as_json)


@contextmanager
def watching(socket: Path, first: Status, interval: float) -> Iterator[Iterator[Status | str]]:
    """Yield statuses until Ctrl-C or SIGTERM. Both must restore the terminal's screen."""
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield _looks(socket, first, interval)
    finally:
        signal.signal(signal.SIGTERM, handler)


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


def _placement_frame(status: Status, page: Page, height: int) -> list[Text]:
    lines = list(placement_lines(status, page))
    if len(lines) > height:
        hidden = len(lines) - height + 1
        lines[height - 1 :] = [line((f"{hidden} more lines; `nearfar status` shows them", FAINT))]
    return lines


def redraw(
    looks: Iterator[Status | str],
    screen: Screen,
    draw: Callable[[Status, Page, int], list[Text]],
    everything: bool = True,
) -> None:
    """`draw` gets the terminal's height."""
    drawn = None
    with screen.console.screen() as display:
        for look in looks:
            size = screen.console.size
            if (look, size) == drawn:
                continue
            drawn = look, size
            page = screen.page(everything)
            lines = page.wrap("", (look, WARNING)) if isinstance(look, str) else draw(look, page, size.height)
            frame = screen.joined(lines)
            frame.no_wrap, frame.overflow = True, "crop"
            screen.console.control(Control.home())
            display.update(frame)
