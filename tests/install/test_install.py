"""nearfar as users get it: installed by pip into a bare environment, and run outside the checkout."""

import asyncio
import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.support.kubelet import make_container, make_pod
from tests.support.runtime import FakeRuntime
from topology.cpuset import parse_list
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs

ROOT = Path(__file__).parents[2]
MACHINE = "sockets=2,nodes=2,cores=4,threads=2"
CLEAN = {"PATH": os.defpath}
"""The installed program must not find the checkout, or a cluster, through the environment."""


def wheel(folder):
    # By way of the source distribution, so that a file missing from either is noticed.
    subprocess.run(
        [sys.executable, "-m", "build", "--no-isolation", "-o", folder, ROOT], check=True, cwd=folder
    )
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Both installs use it in turn, so that the dependencies are fetched once."""
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return folder


@pytest.fixture(scope="module", params=[wheel, git_url])
def nearfar(request, environment, tmp_path_factory):
    pip = [sys.executable, "-m", "pip", "-q", "--python", environment / "bin/python"]
    source = request.param(tmp_path_factory.mktemp("dist"))
    options = ["--no-compile", "--constraint", ROOT / "requirements.lock"]
    subprocess.run([*pip, "install", *options, source], check=True, cwd=environment)
    yield environment / "bin/nearfar"
    subprocess.run([*pip, "uninstall", "-y", "nearfar"], check=True, cwd=environment)
    assert not (environment / "bin/nearfar").exists()


def output(command, folder):
    return subprocess.check_output(command, cwd=folder, env=CLEAN, text=True)


def node_of(cpus):
    (node,) = (each.id for each in synthetic_machine(MACHINE).nodes.values() if each.cpus & parse_list(cpus))
    return node


def test_every_module_imports_with_only_the_declared_dependencies(nearfar, environment, tmp_path):
    script = """
import importlib, pkgutil
for top in map(importlib.import_module, ["agent", "cgroups", "nri_proto", "topology"]):
    for module in pkgutil.walk_packages(top.__path__, top.__name__ + "."):
        if module.name != "agent.__main__":
            print(importlib.import_module(module.name).__file__)
"""
    files = output([environment / "bin/python", "-c", script], tmp_path).split()
    assert any(file.endswith("generated/nri_pb2.py") for file in files)
    assert all(Path(file).is_relative_to(environment) for file in files)


def test_plan(nearfar, tmp_path):
    example = ROOT / "examples/peter-and-the-wolf.yaml"
    printed = output(
        [nearfar, "plan", "--machine", MACHINE, "--json", "--svg", "plan.svg", example], tmp_path
    )
    cpus = {each["name"]: each["cpus"] for each in json.loads(printed)["containers"]}
    assert node_of(cpus["peter"]) == node_of(cpus["sheep"])
    assert node_of(cpus["peter"]) // 2 != node_of(cpus["wolf"]) // 2
    assert ">wolf<" in (tmp_path / "plan.svg").read_text()


def test_kubectl_finds_its_plugin_beside_the_program(nearfar, tmp_path):
    printed = output([nearfar.with_name("kubectl-nearfar"), "--help"], tmp_path)
    assert {"nodes", "status", "explain", "fit"} <= set(printed.split())


async def test_run(nearfar, tmp_path):
    write_sysfs(synthetic_machine(MACHINE), tmp_path / "sys")
    (tmp_path / "config.yaml").write_text(f"devices: {{podResourcesSocket: {tmp_path}/kubelet/none.sock}}")
    places = {"nri-socket": "nri.sock", "sysfs": "sys", "cgroup-root": "cgroup", "kubelet-dir": "kubelet"}
    options = [f"--{option}={tmp_path / name}" for option, name in places.items()]
    options.append(f"--config={tmp_path}/config.yaml")
    status_socket = f"--status-socket={tmp_path}/run/status.sock"
    async with FakeRuntime(tmp_path / "nri.sock", cgroup_root=tmp_path / "cgroup") as runtime:
        agent = await asyncio.create_subprocess_exec(
            nearfar, "run", *options, status_socket, cwd=tmp_path, env=CLEAN
        )
        try:
            await runtime.synchronized()
            pod = make_pod("shop", annotations={"nearfar/placement": "db: {nodeName: numa/2}"})
            db = await runtime.launch(pod, make_container(pod, "db", cpu=2000))
            printed = await asyncio.to_thread(output, [nearfar, "status", "--json", status_socket], tmp_path)
        finally:
            if agent.returncode is None:
                agent.terminate()
            await agent.wait()
        cpus, _ = runtime.cpuset(db)
    assert (node_of(cpus), parse_list(cpus).bit_count()) == (2, 2)
    assert [each["exclusive"] for each in json.loads(printed)["containers"]] == [cpus]
    assert agent.returncode == 0
