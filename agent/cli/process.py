"""The standard streams and the exit status, for both `nearfar` and `kubectl-nearfar`."""

import errno
import io
import os
import signal
import sys

import click

from agent.cli.errors import UnusableInput

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class CommandGroup(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        """Left to click, each of these would end with status 1, which means that something was refused."""
        try:
            try:
                return super().invoke(ctx)
            finally:
                sys.stdout.flush()
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except BrokenPipeError:
            _discard_output()
            sys.exit(128 + signal.SIGPIPE)
        except OSError as error:
            if error.errno not in _NO_ROOM or error.filename:
                raise
            _discard_output()
            raise UnusableInput(f"cannot write the output: {error.strerror}") from error


def _discard_output() -> None:
    """What is still buffered would fail once more when Python exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w")):
        if getattr(sys, name) is None:  # the caller closed it
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
