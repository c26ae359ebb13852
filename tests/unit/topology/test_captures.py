"""Captures of real machines: each NAME.tar.xz beside a NAME.json with what must be found in it."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar
from topology.cpuset import format_list, mask_of, parse_list
from topology.describe import describe, from_description
from topology.sysfs import read_machine

FOLDER = Path(os.environ.get("NEARFAR_MACHINES") or Path(__file__).parents[4] / "shared/machines")
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))
NOT_DRAM = {
    "xeon-2s-snc2-pmem": dict.fromkeys(range(4, 8), "pmem"),
    "xeon-2s-memoryless-nodes": {7: "pmem", 10: "pmem"},
    "power9-gpu-memory-nodes": dict.fromkeys(range(250, 256), "hbm"),
}
INTERFACES = {
    "xeon-2s-pci-nics": {"eth0": "0-7", "eth1": "0-7", "ib0": "8-15", "mlx4_0": "8-15"},
    "vm-2vcpu-virtio-pci": {"ens3": ""},
}
PODS = """
kind: Deployment
apiVersion: apps/v1
metadata: {name: shop}
spec:
  replicas: 2
  template:
    metadata:
      annotations: {nearfar/affinity: "web: [db]"}
    spec:
      containers:
        - {name: db, resources: {limits: {cpu: 1, memory: 64Mi}}}
        - {name: web, resources: {limits: {cpu: 100m, memory: 64Mi}}}
"""


@pytest.fixture(scope="module", params=NAMES)
def capture(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    subprocess.run(["tar", "-xf", FOLDER / f"{request.param}.tar.xz", "-C", folder], check=True)
    return request.param, folder / "sys"


def test_a_capture_gives_its_expected_answer(capture):
    name, root = capture
    machine = read_machine(root)
    expected = json.loads((FOLDER / f"{name}.json").read_text())
    assert {key: describe(machine)[key] for key in expected} == expected
    assert from_description(describe(machine)) == read_machine(root, machine) == machine
    assert {n.id: n.kind for n in machine.nodes.values() if n.kind != "dram"} == NOT_DRAM.get(name, {})
    assert format_list(machine.efficiency) == ("8-15" if name == "alderlake-hybrid" else "")
    named = {each: format_list(device.cpus) for device in machine.devices for each in device.names}
    assert named == INTERFACES.get(name, {})


def test_plan_works_on_a_capture(capture):
    _, root = capture
    result = CliRunner().invoke(nearfar, ["plan", "--json", f"--sysfs={root}", "-"], input=PODS)
    assert result.exit_code == 0, result.output
    containers = json.loads(result.stdout)["containers"]
    machine = read_machine(root)
    dram = mask_of(node.id for node in machine.nodes.values() if node.kind == "dram" and node.size != 0) or 1
    assert len(containers) == 4
    assert any(container["exclusive"] for container in containers)
    for container in containers:
        cpus, mems = parse_list(container["cpus"]), parse_list(container["mems"])
        assert cpus and not cpus & ~machine.cpus, container
        assert not mems & ~dram, container
