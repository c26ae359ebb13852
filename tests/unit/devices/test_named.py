from dataclasses import replace

import pytest

from agent.devices.named import named_hints
from agent.rules.model import HintSource
from agent.workload.model import DeviceHint
from topology.cpuset import parse_list
from topology.machine import Device
from topology.synthetic import synthetic_machine

DEVICES = (
    Device("0000:3b:00.0", "network", 0, parse_list("0-1"), ("bond0", "eth0")),
    Device("0000:af:00.1", "network", 1, parse_list("2-3"), ("bond0", "eth1")),
    Device("0001:01:00.0", "storage", 1, parse_list("2-3"), ("/dev/nvme0n1", "/dev/sda")),
    Device("0000:00:03.0", "network", None, 0, ("ens3",)),
)
MACHINE = replace(synthetic_machine("sockets=2,cores=2"), devices=DEVICES)


@pytest.mark.parametrize(
    ("name", "cpus"),
    [
        pytest.param("eth1", "2-3", id="interface"),
        pytest.param("bond0", "0-3", id="bond"),
        pytest.param("0001:01:00.0", "2-3", id="address"),
        pytest.param("af:00.1", "2-3", id="address as lspci prints it"),
        pytest.param("00000000:3B:00.0", "0-1", id="address as nvidia-smi prints it"),
        pytest.param("/dev/nvme0n1", "2-3", id="path"),
        pytest.param("nvme0n1p2", "2-3", id="NVMe partition without /dev"),
        pytest.param("/dev/sda1", "2-3", id="SCSI partition"),
    ],
)
def test_a_name_leads_to_its_cpus(name, cpus):
    assert named_hints(MACHINE, [name, name]) == ((DeviceHint(name, parse_list(cpus), HintSource.NAMED),), ())


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        pytest.param("eht1", "this machine has no device 'eht1'; did you mean 'eth1'?", id="typo"),
        pytest.param("\x1b[2J", r"this machine has no device '\x1b[2J'", id="control characters"),
        pytest.param("ens3", "the kernel does not say which CPUs are near 'ens3'", id="no locality"),
    ],
)
def test_a_name_that_leads_nowhere_is_a_warning(name, warning):
    assert named_hints(MACHINE, [name]) == ((), (f"nearDevices: {warning}",))


def test_on_one_node_every_cpu_is_near():
    assert named_hints(replace(synthetic_machine("cores=4"), devices=DEVICES[3:]), ["ens3"]) == ((), ())
