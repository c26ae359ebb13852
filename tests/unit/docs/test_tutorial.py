"""Follows docs/tutorial.md, and checks the facts in its transcripts rather than their layout."""

import asyncio
import json
import re
import shlex
import tempfile
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from agent.cli.main import nearfar
from tests.support.kubelet import make_container, make_pod
from tests.unit.daemon.rig import Rig, eventually
from tests.unit.rules.documented import page, yaml_blocks

PAGE = page("tutorial.md")
MANIFESTS = {block.partition("\n")[0].removeprefix("# "): block for block in yaml_blocks("tutorial.md")}
TRANSCRIPTS = dict(re.findall(r"^\$ nearfar (.*?)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL))
LINT_WITH_TYPO, LINT_CORRECTED = (command for command in TRANSCRIPTS if command.startswith("lint"))
ONE_POD, BOTH_PODS, EXPLAINED, REFUSED = (command for command in TRANSCRIPTS if command.startswith("plan"))


@pytest.fixture(autouse=True)
def saved_manifests(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in MANIFESTS.items():
        Path(name).write_text(text)


@pytest.fixture
def corrected(saved_manifests):
    typo, right = re.search(r"Change `(\w+)` to `(\w+)`", PAGE).groups()
    Path("backup.yaml").write_text(MANIFESTS["backup.yaml"].replace(typo, right))


def run(command):
    return CliRunner().invoke(nearfar, shlex.split(command), catch_exceptions=False)


def plan(command, exit_code=0):
    result = run(f"{command} --json")
    assert result.exit_code == exit_code
    return json.loads(result.stdout)


def placed(status):
    return {each["name"]: (each["mode"], each["cpus"], each["local_mems"]) for each in status["containers"]}


def shown(command):
    """The containers that a transcript lists, in the shape of `placed`."""
    exclusive = re.findall(r"^ +[A-Z] +(\S+) +(\S+) +default/\w+/(\w+)$", TRANSCRIPTS[command], re.MULTILINE)
    shared = re.findall(r"CPUs (\S+); memory nodes? (\S+)\n +default/\w+/(\w+)", TRANSCRIPTS[command])
    rows = {"exclusive": exclusive, "shared": shared}
    return {name: (mode, cpus, mems) for mode in rows for cpus, mems, name in rows[mode]}


def test_the_database_gets_the_cpus_shown():
    containers = placed(plan(ONE_POD))
    assert containers == shown(ONE_POD)
    assert f"`db` gets CPUs {containers['db'][1]}," in PAGE


def test_lint_finds_the_typo():
    result = run(LINT_WITH_TYPO)
    assert (result.exit_code, result.stdout) == (1, TRANSCRIPTS[LINT_WITH_TYPO])


def test_lint_accepts_the_correction(corrected):
    result = run(LINT_CORRECTED)
    assert (result.exit_code, result.stdout) == (0, TRANSCRIPTS[LINT_CORRECTED])


def test_the_backup_gets_the_other_socket(corrected):
    status = plan(BOTH_PODS)
    assert placed(status) == shown(BOTH_PODS)
    assert [rule["met"] for each in status["containers"] for rule in each["rules"]] == [True]


def test_the_explanation_has_the_zones_shown(corrected):
    [explanation] = plan(EXPLAINED)["explanations"]
    chosen, refused = sorted(explanation["candidates"], key=lambda each: not each["chosen"])
    assert f"runs on CPUs {explanation['container']['cpus']};" in TRANSCRIPTS[EXPLAINED]
    assert f"{chosen['zone']} (chosen)" in TRANSCRIPTS[EXPLAINED]
    assert f"{refused['zone']} refused: {refused['refusal']}" in TRANSCRIPTS[EXPLAINED]


def test_one_socket_refuses_the_backup(corrected):
    [refused] = plan(REFUSED, exit_code=1)["refused"]
    assert f"default/backup/{refused['name']} {refused['reason']}" in " ".join(TRANSCRIPTS[REFUSED].split())


async def test_the_agent_gives_the_database_the_file_shown():
    text = re.search(r"cat /\.nearfar/placement\n(.*?)```", PAGE, re.DOTALL)[1]
    limits = yaml.safe_load(MANIFESTS["db.yaml"])["spec"]["containers"][0]["resources"]["limits"]
    cpu, memory = limits["cpu"] * 1000, int(limits["memory"].removesuffix("Mi")) << 20
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.set_machine(re.search(r"--machine (\S+)", ONE_POD)[1])
        rig.configure(f"devices: {{podResourcesSocket: {folder}/kubelet/none.sock}}\n")
        await rig.runtime.listen()
        try:
            await rig.start()
            pod = make_pod("db", cpu=cpu, memory_limit=memory)
            db = await rig.runtime.launch(pod, make_container(pod, "db", cpu=cpu, memory_limit=memory))
            file = Path(db.mounts[-1].source, "placement")
            await eventually(file.exists)
            assert await asyncio.to_thread(file.read_text) == text
            values = dict(line.split("=") for line in text.splitlines())
            assert rig.runtime.cpuset(db) == (shown(ONE_POD)["db"][1], values["MEMS"])
        finally:
            await rig.close()
