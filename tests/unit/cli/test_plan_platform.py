"""Terms on kubernetes.io/os and kubernetes.io/arch, pasted from a pod spec."""

import json

import pytest

from tests.unit.cli.test_plan import pod
from tests.unit.manifests.samples import required_cpus
from topology.arch import HOST_ARCH
from topology.describe import describe, from_description
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs
from topology.sysfs import read_machine

ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"


@pytest.fixture
def plan(nearfar):
    def run(machine, *terms):
        pods = [pod(f"p{n}", "100m", json.dumps(required_cpus([term]))) for n, term in enumerate(terms)]
        return json.loads(nearfar("plan", "--json", "--machine", machine, "-", input="".join(pods)).stdout)

    return run


@pytest.mark.parametrize(
    ("machine", "term", "holds"),
    [
        ("2x4", (OS, "In", "linux"), True),
        ("2x4", (f"beta.{OS}", "NotIn", "windows"), True),
        ("2x4", (OS, "In", "windows"), False),
        ("2x4", (ARCH, "In", "arm64"), True),
        ("2x4", (ARCH, "NotIn", "amd64"), True),
        ("2x4", (ARCH, "In", "x86_64"), False),
        ("2x4", (ARCH, "DoesNotExist"), False),
        ("2x4,arch=aarch64", (f"beta.{ARCH}", "In", "amd64", "arm64"), True),
        ("2x4,arch=arm64", (ARCH, "In", "amd64"), False),
    ],
    ids=str,
)
def test_a_term_holds_on_every_cpu_or_on_none(plan, machine, term, holds):
    status = plan(machine, term)
    assert [(each["cpus"], each["warnings"]) for each in status["containers"]] == [("0-7", [])] * holds
    assert len(status["refused"]) == (not holds)


def test_a_machine_of_unknown_architecture_still_has_only_one(plan):
    status = plan("2x4", *((ARCH, "In", arch) for arch in ("amd64", "arm64", "arm64")))
    assert [each["pod"] for each in status["refused"]] == ["p0"]


def test_only_a_mounted_sysfs_has_this_computers_architecture(tmp_path, monkeypatch):
    write_sysfs(synthetic_machine("cores=2"), tmp_path)
    assert read_machine(tmp_path).arch is None
    monkeypatch.setattr("os.path.ismount", lambda path: True)
    assert from_description(describe(read_machine(tmp_path))).arch == HOST_ARCH


def test_a_description_from_before_architectures_is_read():
    described = describe(synthetic_machine("cores=2,gpu=0"))
    del described["arch"], described["devices"][0]["vendor"]
    assert from_description(described).arch is None
