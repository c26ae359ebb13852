"""The --config option of `plan` and `lint`. They read it only once, so it may be standard input."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from agent.config.load import Configuration, configuration_from, read_configuration
from agent.manifests.objects import STANDARD_INPUT


def chosen_configuration(path: Path, manifests: Sequence[str]) -> Configuration:
    if path != Path("-"):
        return read_configuration(path)
    if "-" in manifests:
        raise click.UsageError("--config and a manifest cannot both be standard input.")
    return configuration_from(sys.stdin.buffer, STANDARD_INPUT)
