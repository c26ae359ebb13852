"""How every command reports input that it cannot use."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import click

from agent.text import printable

FOUND = 1
"""The exit status when something was refused or found."""


class UnusableInput(click.ClickException):
    """Ends the command with status 2. The message names the place and the cause, a line for each fault."""

    exit_code = 2

    def show(self, file: IO[Any] | None = None) -> None:
        for line in self.message.split("\n"):
            click.echo(f"nearfar: {printable(line)}", file=file, err=True)


@contextmanager
def unusable_on(*kinds: type[Exception]) -> Iterator[None]:
    """Report these exceptions, whose messages are written for users, as unusable input."""
    try:
        yield
    except kinds as error:
        raise UnusableInput(str(error)) from error


def warn(message: str) -> None:
    click.echo(f"nearfar: warning: {printable(message)}", err=True)
