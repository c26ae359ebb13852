"""Each example does what its first lines say, run by the command that they give."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli.plan import command
from tests.support.node import cpus

ROOT = Path(__file__).parents[3]


def planned(name):
    arguments = re.search(r"nearfar plan (.*)", (ROOT / "examples" / name).read_text())[1].split()
    paths = [str(ROOT / word) if word.startswith("examples/") else word for word in arguments]
    result = CliRunner().invoke(command, ["--json", *paths])
    assert result.exit_code == 0, result.output
    containers = json.loads(result.stdout)["containers"]
    assert [container["warnings"] for container in containers] == [[]] * len(containers)
    return {f"{x['pod']}/{x['name']}": cpus(x["cpus"]) for x in containers}


def zones(own, size):
    return {cpu // size for cpu in own}


def peter(on):
    assert (
        zones(on["meadow/peter"] | on["meadow/sheep"], 8) == zones(on["meadow/peter"], 8)
        and len(on["meadow/peter"]) == 2
    )
    assert not zones(on["meadow/peter"], 16) & zones(on["meadow/wolf"], 16)
    assert len(on["village/web"]) == 22


def replicas(on):
    assert sorted(map(list, (zones(own, 16) for own in on.values()))) == [[0], [1]]


def cache(on):
    assert len(zones(on["cache/cache"] | on["database/database"], 8)) == 1


def noisy_job(on):
    assert len(zones(on["trader/trader"], 8)) == 1
    assert zones(on["crunch-0/worker"], 8) == {0, 1, 2, 3} - zones(on["trader/trader"], 8)


def performance_cores(on):
    assert on["inference/model"] | on["inference/tokenizer"] == cpus("0-7")


def dedicated_socket(on):
    assert zones(on["database/database"], 16) == {1} and on["web/web"] == cpus("0-15")


CHECKS = {
    "peter-and-the-wolf.yaml": peter,
    "replicas-one-to-a-socket.yaml": replicas,
    "cache-beside-database.yaml": cache,
    "noisy-job-off-the-cache.yaml": noisy_job,
    "performance-cores-only.yaml": performance_cores,
    "dedicated-socket.yaml": dedicated_socket,
}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.yaml")))
def test_example(name):
    CHECKS[name](planned(name))
