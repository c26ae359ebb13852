import re
import shlex
from pathlib import Path

import pytest

from agent.engine.outcomes import Notice
from agent.engine.report import Amounts, CandidateReport, ContainerReport, Explanation, RuleReport, ZoneReport
from agent.status.source import AgentState, Status
from tests.unit.cli.reports import SMALL
from topology.describe import describe

ROOT = Path(__file__).parents[3]
MANUAL = (ROOT / "docs/cli.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("command", re.findall(r"^nearfar (.*)$", MANUAL, re.M))
def test_an_example_runs(nearfar, monkeypatch, command):
    monkeypatch.chdir(ROOT)
    result = nearfar(*shlex.split(command))
    assert (result.exit_code, result.stderr) == (0, "")


def test_a_transcript_is_what_is_printed(nearfar):
    ((command, printed),) = re.findall(r"^\$ nearfar (.*?)\n(.*?)```", MANUAL, re.M | re.S)
    assert nearfar(*shlex.split(command)).stdout == printed


def test_every_json_field_is_documented():
    shapes = (
        Status,
        AgentState,
        Notice,
        ContainerReport,
        RuleReport,
        ZoneReport,
        Amounts,
        Explanation,
        CandidateReport,
    )
    fields = {field for shape in shapes for field in shape.__struct_fields__} | describe(SMALL).keys()
    assert fields - set(re.findall(r"`(\w+)`", MANUAL.partition("\n## JSON\n")[2])) == set()
