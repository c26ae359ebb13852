from dataclasses import replace

import pytest

from agent.config.model import Settings
from agent.dry_run.planning import plan
from agent.manifests.objects import ManifestError
from tests.unit.manifests.samples import container, controller, pod, read, template
from topology.machine import Device
from topology.synthetic import synthetic_machine
from topology.synthetic_sysfs import write_sysfs
from topology.sysfs import read_machine

EIGHT = synthetic_machine("2x2x4x2,gpu=0,0,1,1,2,2,3,3")


def asking(count, name="app", resource="nvidia.com/gpu", **more):
    return container(name, cpu=2, memory="1Gi", **{resource: count}, **more)


def held(manifests):
    """Return the numbers of each container's GPUs."""
    containers = (each for planned in manifests.pods for each in (*planned.init, *planned.containers))
    return ["".join(hint.name.removeprefix("/dev/nvidia") for hint in each.devices) for each in containers]


@pytest.mark.parametrize("node", [0, 1])
def test_a_container_lands_beside_its_gpus(tmp_path, node):
    machine = synthetic_machine(f"2x8x2,gpu={node},{node}")
    (placed,) = (
        plan(read(tmp_path, pod("a", asking(2)), machine=machine), machine, Settings()).report().containers
    )
    assert (placed.local_mems, placed.warnings) == (str(node), ())


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([1, 1, 1], ["0", "1", "2"]),
        ([1, 2, 1], ["0", "23", "1"]),
        ([1, 4, 3], ["0", "4567", "123"]),
        ([8], ["01234567"]),
    ],
)
def test_each_gpu_goes_to_one_container_with_its_neighbours(tmp_path, counts, expected):
    manifests = read(
        tmp_path, *(pod(f"p{n}", asking(count)) for n, count in enumerate(counts)), machine=EIGHT
    )
    assert (["".join(sorted(each)) for each in held(manifests)], manifests.warnings) == (expected, [])


def test_an_init_container_uses_the_same_gpus(tmp_path):
    first = pod("a", asking(1), asking(1, "second"), initContainers=[asking(2, "load")])
    assert held(read(tmp_path, first, pod("b", asking(1)), machine=EIGHT)) == ["01", "0", "1", "2"]


@pytest.mark.parametrize(
    ("resource", "more", "expected"),
    [
        ("amd.com/gpu", {}, ["0", "1", ""]),
        ("gpu.intel.com/i915", {}, ["0", "1", ""]),
        ("nvidia.com/A100-SXM4", {}, ["0", "1", ""]),
        ("nvidia.com/mig-1g.5gb", {}, ["0", "1", "0"]),
        ("nvidia.com/gpu.shared", {}, ["0", "1", "0"]),
        ("aliyun.com/gpu-mem", {}, ["0", "1", "0"]),
        ("nvidia.com/gpu", {"nvidia.com/gpumem": 3000}, ["0", "1", "0"]),
    ],
)
def test_other_vendors_and_parts_of_a_gpu(tmp_path, resource, more, expected):
    web = controller("Deployment", replicas=3, template=template(asking(1, resource=resource, **more)))
    manifests = read(tmp_path, web, machine=synthetic_machine("2x4,gpu=0,1"))
    assert held(manifests) == expected
    assert all(planned.containers[0].holds_gpu for planned in manifests.pods)


def test_only_the_vendors_own_gpus_are_handed_out(tmp_path):
    vendors = ["1a03", "1002", "10de"]
    gpus = [Device(f"0000:0{n}:00.0", "gpu", 1, 0b1100, vendor=vendor) for n, vendor in enumerate(vendors)]
    write_sysfs(replace(synthetic_machine("2x2"), devices=tuple(gpus)), tmp_path / "sys")
    pods = [
        pod(f"p{n}", asking(1, resource=f"{name}.com/gpu")) for n, name in enumerate(["nvidia", "new", "new"])
    ]
    assert held(read(tmp_path, *pods, machine=read_machine(tmp_path / "sys"))) == [
        "0000:02:00.0",
        "0000:01:00.0",
        "",
    ]


@pytest.mark.parametrize(
    ("machine", "expected", "words"),
    [
        ("2x4", ["", ""], "requests 2 nvidia.com/gpu and the machine shows none"),
        ("2x4,gpu=0,0,1", ["01", ""], "the machine has 3, with 1 free"),
    ],
)
def test_too_few_gpus_are_warned_of(tmp_path, machine, expected, words):
    job = controller("Job", parallelism=2, template=template(asking(2)))
    manifests = read(tmp_path, job, machine=synthetic_machine(machine))
    (last,), (warning,) = manifests.pods[-1].containers, manifests.warnings
    assert (held(manifests), last.holds_gpu) == (expected, True)
    assert f"no GPUs for {expected.count('')} of the 2 pods of the Job web" in warning
    assert words in warning
    assert "without GPUs" in last.warnings[0]


def test_a_pod_that_lacks_gpus_takes_none(tmp_path):
    pods = pod("a", asking(8), asking(1, "second")), pod("b", asking(1))
    assert held(read(tmp_path, *pods, machine=EIGHT)) == ["", "", "0"]


def test_only_a_container_that_requests_a_gpu_holds_one(tmp_path):
    (planned,) = read(tmp_path, pod("a", asking("1"), asking(0, "none"), container("logs"))).pods
    assert [each.holds_gpu for each in planned.containers] == [True, False, False]


@pytest.mark.parametrize(
    ("annotations", "hinted"),
    [
        ({"topologyhints.nearfar": "false"}, []),
        ({"topologyhints.nearfar": "pod-resources"}, ["nvidia.com/gpu"]),
        ({"deny.topologyhints.nearfar": "{type: prefix, paths: [nvidia.com]}"}, []),
        ({"nearfar/placement": "app: {nearDevices: [nvidia.com/gpu]}"}, ["nvidia.com/gpu", "/dev/nvidia0"]),
    ],
)
def test_hint_annotations_count_as_on_a_node(tmp_path, annotations, hinted):
    (app,) = read(tmp_path, pod("a", asking(1), annotations=annotations), machine=EIGHT).pods[0].containers
    assert ([hint.name for hint in app.devices], app.warnings, app.holds_gpu) == (hinted, (), True)


def test_another_device_is_named_as_missing(tmp_path):
    manifests = read(tmp_path, pod("a", asking(1, resource="nvidia.com/hostdev")), machine=EIGHT)
    assert not manifests.pods[0].containers[0].holds_gpu
    assert "no devices for nvidia.com/hostdev" in manifests.warnings[0]


@pytest.mark.parametrize("count", ["half", 0.5, -1])
def test_a_count_is_a_whole_number(tmp_path, count):
    with pytest.raises(ManifestError, match=r"line \d+: nvidia.com/gpu must be a whole number"):
        read(tmp_path, pod("a", asking(count)))
