"""What `plan` tells the engine of named devices."""

import json

import pytest
import yaml

from topology.cpuset import parse_list

NODE_1 = parse_list("32-63")


def planned(nearfar, tmp_path, annotations, sizes):
    containers = [
        {"name": name, "image": "app", "resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}
        for name, cpu in sizes.items()
    ]
    metadata = {"name": "router", "annotations": annotations}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": containers}}
    (config := tmp_path / "config.yaml").write_text("colocatePods: true")
    options = ("--machine", "2x16x2,nic=1", "--config", config, "--json", "-")
    return json.loads(nearfar("plan", *options, input=yaml.safe_dump(pod)).stdout)


@pytest.mark.parametrize("sizes", [{"store": 4, "fwd": 8}, {"fwd": 8, "store": 4}])
@pytest.mark.parametrize("near_nic", ["store", "fwd"])
def test_a_pod_goes_to_the_nic_of_any_of_its_containers(nearfar, tmp_path, sizes, near_nic):
    report = planned(nearfar, tmp_path, {"nearfar/placement": f"{near_nic}: {{nearDevices: [eth0]}}"}, sizes)
    assert [parse_list(x["cpus"]) & ~NODE_1 for x in report["containers"]] == [0, 0]


def test_strict_hints_refuse_a_name_that_the_machine_lacks(nearfar, tmp_path):
    annotations = {"nearfar/placement": "fwd: {nearDevices: [eth7]}", "strict.topologyhints.nearfar": "true"}
    report = planned(nearfar, tmp_path, annotations, {"fwd": 2})
    assert [x["reason"] for x in report["refused"]] == [
        'strict.topologyhints: this machine has no device "eth7"'
    ]
