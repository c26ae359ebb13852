"""The comparison with a release allows additions, and fails on everything else."""

import importlib.util
import sys

import click
import msgspec
import pytest

from tests.unit.compatibility.answers import describe_metrics, shape
from tests.unit.compatibility.breaks import breaks
from tests.unit.compatibility.inputs import describe_command, describe_section
from tests.unit.compatibility.modules import describe_module

RELEASED = """
import dataclasses, enum, functools, typing, msgspec

LIMIT = 3
TABLE = {"a": 1}
_HIDDEN = 4

def place(pod, zone, strict=False, *, now=0.0): ...

@functools.cache
def parse(text): ...

async def serve(): ...

class Refused(ValueError): ...

class Level(enum.StrEnum):
    SOCKET = "socket"
    CORE = "core"

@dataclasses.dataclass
class Pod:
    name: str
    uid: str = ""

class Memo(msgspec.Struct):
    home: str = ""
    span: str = ""

class Quota(typing.NamedTuple):
    limit: int

class Engine:
    def __init__(self, machine):
        self.state = 1
    @property
    def version(self): ...
    def create(self, container): ...
"""


@pytest.fixture
def breaks_after(tmp_path, monkeypatch):
    def load(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    def compare(before, after):
        assert RELEASED.count(before) == 1
        old = describe_module(load("released", RELEASED))
        return breaks(old, describe_module(load("changed", RELEASED.replace(before, after)), old))

    return compare


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("LIMIT = 3", "LIMIT = 4\nMORE = 5"),
        ("LIMIT = 3", "from math import e as LIMIT"),
        ('"a": 1', '"a": 1, "b": 2'),
        ("_HIDDEN = 4", ""),
        ("strict=False,", "strict=False, quiet=None,"),
        ("*, now=0.0", "*, quiet=None, now=0.0, **more"),
        ("*, now=0.0", "now=0.0"),
        ("zone, strict", "zone=None, strict"),
        ("    CORE", '    DIE = "die"\n    CORE'),
        ('uid: str = ""', 'uid: str = ""\n    qos: str = ""'),
        ('span: str = ""', 'span: str = ""\n    short: bool = False'),
        ("self.state = 1", "self.state = []"),
        ("self.state = 1", "pass\n    @property\n    def state(self): ..."),
    ],
)
def test_a_module_may_grow(breaks_after, before, after):
    assert breaks_after(before, after) == []


@pytest.mark.parametrize(
    ("before", "after", "complaint"),
    [
        ("LIMIT = 3", "", "LIMIT is gone"),
        ("def place", "def put", "place is gone"),
        ("pod, zone", "pod, area", "place: zone is gone"),
        ("pod, zone", "zone, pod", "place: pod has moved"),
        ("zone, strict", "zone, quiet=None, strict", "place: strict has moved"),
        ("zone, strict", "zone, /, strict", "place: zone is now positional-only"),
        ("strict=False, *", "*, strict=False", "place: strict is now keyword-only"),
        ("strict=False", "strict", "place: strict is now required"),
        ("strict=False", "strict=True", "place: the default of strict was False, and is now True"),
        ("now=0.0", "now=0.0, clock", "place: clock is new and required"),
        ("parse(text)", "parse(text, base)", "parse: base is new and required"),
        ("async def", "def", "serve: was {'await': []}, and is now []"),
        ("(ValueError)", "(Exception)", "Refused is a: ValueError is gone"),
        ('"core"', '"cpu"', "Level members: CORE=core is gone"),
        (
            'SOCKET = "socket"\n    CORE = "core"',
            'CORE = "core"\n    SOCKET = "socket"',
            "the order has changed",
        ),
        ("name: str", "name: str\n    qos: str", "Pod (): qos is new and required"),
        ('home: str = ""', "", "Memo attributes: home is gone"),
        ("limit: int", "limit: int\n    period: int = 0", "Quota length: 1 is gone"),
        ("self, machine", "self, machine, clock", "Engine (): clock is new and required"),
        ("self.state", "self._state", "Engine attributes: state is gone"),
        ("@property", "", "Engine attributes: version is gone"),
        ("self, container", "self, resident", "Engine create: container is gone"),
    ],
)
def test_a_break_in_a_module_is_named(breaks_after, before, after, complaint):
    assert complaint in "\n".join(breaks_after(before, after))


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
