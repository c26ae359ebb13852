"""Record what a release offers, and the nodes that it leaves behind, in releases/COMMIT.

    python -m tests.unit.compatibility.record CHECKOUT

Run it once for each release. Recording a release again would let a break pass.
"""

import argparse
import asyncio
import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import yaml

RELEASES = Path(__file__).parent / "releases"
_PACKAGES = ("agent", "cgroups", "nri_proto", "topology")


class _Dumper(yaml.SafeDumper):
    """Writes a list, or a short map, on one line."""

    def represent_list(self, data):
        return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)

    def represent_dict(self, data):
        return self.represent_mapping("tag:yaml.org,2002:map", data.items(), flow_style=len(repr(data)) < 90)


_Dumper.add_representer(list, _Dumper.represent_list)
_Dumper.add_representer(dict, _Dumper.represent_dict)


def use_code_of(checkout):
    """Take the product's packages from the checkout, and `tests` still from here."""
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(checkout))
    for name in _PACKAGES:
        if Path(import_module(name).__file__).parents[1] != checkout:
            sys.exit(f"{checkout} has no package {name}")
    sys.path.remove(str(checkout))


def one_entry_a_line(snapshot):
    def section(value):
        if not (value and isinstance(value, dict)):
            return json.dumps(value)
        lines = (f"  {json.dumps(key)}: {json.dumps(each)}" for key, each in value.items())
        return "{\n" + ",\n".join(lines) + "\n }"

    return "{\n" + ",\n".join(f' "{name}": {section(value)}' for name, value in snapshot.items()) + "\n}\n"


def record(folder):
    # These import the product, so they must come after use_code_of.
    from tests.unit.compatibility.answers import describe_answers
    from tests.unit.compatibility.inputs import describe_inputs
    from tests.unit.compatibility.populations import POPULATIONS
    from tests.unit.compatibility.snapshot import take_snapshot

    (folder / "nodes").mkdir(parents=True, exist_ok=True)
    offered = {"inputs": describe_inputs(), "answers": asyncio.run(describe_answers())}
    for name, described in offered.items():
        text = yaml.dump(described, Dumper=_Dumper, width=110)
        (folder / f"{name}.yaml").write_text(
            f"# Written by record.py. breaks.py explains the format.\n{text}"
        )
    for name, population in POPULATIONS.items():
        (folder / "nodes" / f"{name}.json").write_text(
            one_entry_a_line(asyncio.run(take_snapshot(population)))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("checkout", type=Path, help="a git checkout of the release")
    checkout = parser.parse_args().checkout.resolve()
    use_code_of(checkout)
    commit = subprocess.check_output(["git", "-C", checkout, "rev-parse", "HEAD"], text=True)
    record(RELEASES / commit[:7])


if __name__ == "__main__":
    main()
