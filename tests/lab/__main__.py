"""python -m tests.lab: a lab that stays up, for people and for repeated test runs."""

import os
import sys
from pathlib import Path

import click

from tests.lab.guest import Guest
from tests.lab.host import LabError, cache_root


@click.group()
@click.option(
    "--state",
    type=click.Path(path_type=Path),
    envvar="NEARFAR_LAB_STATE",
    default=cache_root() / "running",
    show_default=True,
    help="The folder that holds this lab's keys, sockets and console log.",
)
@click.pass_context
def main(context: click.Context, state: Path) -> None:
    """Run the lab's virtual machine."""
    context.obj = Guest(state)


@main.command()
@click.option(
    "--containerd",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar="NEARFAR_LAB_CONTAINERD",
    help="A folder of binaries to use in place of Debian's containerd, shim, ctr and runc.",
)
@click.pass_obj
def up(guest: Guest, containerd: Path | None) -> None:
    """Boot the guest, install the checkout and leave it running."""
    if guest.state.exists():
        raise LabError(f"{guest.state} exists: take that lab down first, or name a new folder")
    guest.boot(containerd, outlive=True)
    guest.install_checkout()
    click.echo(f"The lab is up. To log in: {' '.join(guest.ssh)}")


@main.command(context_settings={"ignore_unknown_options": True})
@click.argument("command", nargs=-1)
@click.pass_obj
def ssh(guest: Guest, command: tuple[str, ...]) -> None:
    """Log in, or run COMMAND."""
    guest.require_running()
    os.execv(guest.ssh[0], [*guest.ssh, *(command or ("-t", "bash -l"))])


@main.command()
@click.pass_obj
def install(guest: Guest) -> None:
    """Install the checkout again, as it is now."""
    guest.require_running()
    guest.install_checkout()


@main.command()
@click.pass_obj
def down(guest: Guest) -> None:
    """End the guest and remove its state folder."""
    if not (guest.state / "ssh_config").exists():
        raise LabError(f"{guest.state} holds no lab")
    guest.shut_down()


try:
    main(prog_name="python -m tests.lab")
except LabError as error:
    sys.exit(f"lab: {error}")
