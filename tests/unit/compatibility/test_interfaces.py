"""Whatever a release offered to people and programs is still offered."""

import subprocess
import sys

import pytest
import yaml

from tests.unit.compatibility.answers import describe_answers
from tests.unit.compatibility.breaks import breaks
from tests.unit.compatibility.inputs import describe_inputs
from tests.unit.compatibility.node import CHECKOUT
from tests.unit.compatibility.record import RELEASES

each_release = pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)


def recorded(release, part):
    return yaml.safe_load((release / f"{part}.yaml").read_bytes())


@each_release
def test_flags_variables_configuration_and_annotations_are_still_taken(release):
    assert breaks(recorded(release, "inputs"), describe_inputs()) == []


@each_release
async def test_routes_json_fields_and_metrics_are_still_given(release):
    assert breaks(recorded(release, "answers"), await describe_answers()) == []


def test_the_uninstall_hook_still_runs_as_a_module():
    command = [sys.executable, "-m", "agent.kube.uninstall", "kube-system", "nearfar-release", "1"]
    ended = subprocess.run(command, cwd=CHECKOUT, env={}, capture_output=True, text=True)
    assert ended.returncode == 1
    assert "service account" in ended.stderr
