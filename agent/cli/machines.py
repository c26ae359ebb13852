"""The --sysfs and --machine options of `topology` and `plan`."""

import json
import os
from pathlib import Path

import click

from agent.cli.errors import UnusableInput, unusable_on
from topology.describe import from_description
from topology.errors import TopologyError
from topology.machine import Machine
from topology.synthetic import synthetic_machine
from topology.sysfs import read_machine

sysfs_option = click.option(
    "--sysfs",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Read the machine from this sysfs mount.  [default: $NEARFAR_SYSFS, or /sys]",
)
machine_option = click.option(
    "--machine",
    "spec",
    metavar="SPEC",
    help="Make up a machine, such as sockets=2,nodes=2,cores=4,threads=2,memory=16Gi (counts are per "
    "parent), or read a file saved from `topology --json`.",
)


def chosen_machine(sysfs: Path | None, spec: str | None) -> Machine:
    if sysfs is not None and spec is not None:
        raise click.UsageError("Give --sysfs or --machine, not both.")
    with unusable_on(TopologyError):
        if spec is None:
            return read_machine(sysfs or Path(os.environ.get("NEARFAR_SYSFS") or "/sys"))
        is_path = spec.endswith(".json") or ("/" in spec and "=" not in spec)
        return _saved_machine(Path(spec)) if is_path else synthetic_machine(spec)


def _saved_machine(path: Path) -> Machine:
    try:
        return from_description(json.loads(path.read_bytes()))
    except OSError as error:
        raise UnusableInput(f"{path}: {error.strerror}") from error
    except (TopologyError, ValueError, RecursionError) as error:
        raise UnusableInput(f"{path}: not the output of `nearfar topology --json`: {error}") from error
