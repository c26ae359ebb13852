"""The comparison with a release allows additions, and fails on everything else."""

import click
import msgspec
import pytest

from tests.unit.compatibility.answers import describe_metrics, shape
from tests.unit.compatibility.breaks import breaks
from tests.unit.compatibility.inputs import describe_command, describe_section


def command(*names, more=(), **changes):
    options = {"envvar": "LEVEL", "type": click.Choice(["info", "debug"]), "default": "info"} | changes
    return describe_command(
        click.Command("run", params=[click.Option(names or ["--level", "-l"], **options), *more])
    )


@pytest.mark.parametrize(
    ("changed", "complaint"),
    [
        (command(more=[click.Option(["--quiet"])], type=click.Choice(["error", "info", "debug"])), None),
        (command("--level"), "(): -l is gone"),
        (command(envvar=None), "--level: $LEVEL is gone"),
        (command(type=click.Choice(["info"])), "--level: =debug is gone"),
        (command(default="debug"), "(): the default of --level was info, and is now debug"),
        (command(more=[click.Argument(["file"])]), "(): argument1 is new and required"),
    ],
)
def test_a_command_may_only_gain_options(changed, complaint):
    assert next(iter(breaks(command(), changed)), None) == complaint


def section(*fields):
    struct = msgspec.defstruct("Section", fields, rename="camel", kw_only=True)
    return describe_section(msgspec.inspect.type_info(struct), {})


def test_the_configuration_may_only_gain_optional_keys():
    quota = ("lift_quota", bool, True)
    assert breaks(section(quota), section(("quiet", str, "none"), quota)) == []
    assert breaks(section(quota), section(("quiet", str))) == [
        "(): liftQuota is gone",
        "(): quiet is new and required",
    ]


def test_json_may_only_gain_fields():
    old = shape([{"zones": [{"cpus": "0", "memory": None}]}])
    assert breaks(old, shape([{"zones": [{"cpus": "1", "memory": {"size": 1}, "free": ""}]}])) == []
    assert breaks(old, shape([{"zones": [{"cpus": 1}]}])) == [
        "zones [] cpus: string is gone",
        "zones [] memory is gone",
    ]
    assert breaks(old, shape([{"zones": []}])) != []


@pytest.mark.parametrize(
    ("before", "after", "found"),
    [
        ('"shared"', '"shared",qos="a"', []),
        ("nearfar_containers", "nearfar_pods", ["nearfar_containers is gone"]),
        ("gauge", "untyped", ["nearfar_containers gauge is gone"]),
        ("mode", "kind", ["nearfar_containers gauge mode is gone"]),
        ("shared", "floating", ["nearfar_containers gauge mode: shared is gone"]),
    ],
)
def test_a_metric_keeps_its_name_type_and_labels(before, after, found):
    text = '# TYPE nearfar_containers gauge\nnearfar_containers{mode="shared"} 1\n'
    assert breaks(describe_metrics(text), describe_metrics(text.replace(before, after))) == found
