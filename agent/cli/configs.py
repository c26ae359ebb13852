"""The configuration of `plan` and `lint`. They read it only once, so it may be standard input."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from agent.config.load import Configuration, configuration_from, read_configuration
from agent.manifests.objects import STANDARD_INPUT


def chosen_configuration(path: Path, manifests: Sequence[str]) -> Configuration:
    if path != Path("-"):
        return read_configuration(path)
    if "-" in manifests:
        raise click.UsageError("--config and a manifest cannot both be standard input.")
    return configuration_from(sys.stdin.buffer, STANDARD_INPUT)


def node_label_option(more_help: str) -> Callable[[Any], Any]:
    return click.option(
        "--node-label",
        "node_labels",
        multiple=True,
        callback=_labels,
        metavar="KEY=VALUE",
        help=f"A label of the node, for the configuration's overrides. May be repeated. {more_help}",
    )


def _labels(ctx: click.Context, param: click.Parameter, pairs: Sequence[str]) -> dict[str, str]:
    for pair in pairs:
        if pair.find("=") < 1:
            raise click.BadParameter(f"{pair!r} is not KEY=VALUE")
    return dict(pair.split("=", 1) for pair in pairs)
