"""By default containerd tells NRI nothing of huge pages, and here there is no API server either."""

import pytest

from tests.lab import huge_pages
from tests.lab.host import eventually
from tests.lab.huge_pages import POOL_MIB, POOL_NODE, USED_MIB
from tests.lab.kubelet import BOUND, MIB

FAR_FROM_THE_POOL = {"nearfar/placement": '"*": {nodeName: numa/0}'}


@pytest.fixture(scope="module", autouse=True)
def pool(guest, running_agent):
    assert "disable_hugetlb_controller = true" in guest.run("containerd config dump")
    huge_pages.set_pool(guest, POOL_MIB)
    running_agent.stop()
    yield
    huge_pages.set_pool(guest, 0)
    running_agent.stop()


def run_pod(guest, kubelet, limit):
    pod = kubelet.run_pod("db", annotations=FAR_FROM_THE_POOL | BOUND, cpus=1)
    guest.run(f"echo {limit} > {pod.cgroup}/hugetlb.2MB.max")
    return pod


@pytest.mark.parametrize("limit", [USED_MIB * MIB, "max"], ids=["the pod's cgroup tells", "nothing tells"])
def test_a_bound_container_far_from_the_pool_can_use_its_huge_pages(guest, kubelet, processes, limit):
    pod = run_pod(guest, kubelet, limit)
    db = kubelet.run(pod, "db", cpus=1, script=huge_pages.SCRIPT, mounts=huge_pages.MOUNTS)

    def ended_or_spoke():
        output = processes.output(db)
        assert output or not guest.run(f"ls -d /proc/{db.pid} || true")
        return output

    assert eventually(ended_or_spoke) == "touched\n"
    assert huge_pages.touched_mib(guest, db.pid) == {POOL_NODE: USED_MIB}
    assert processes.allowed(db).nodes == {0}


def test_a_bound_container_whose_pod_has_no_huge_pages_keeps_to_its_own_node(guest, kubelet, processes):
    db = kubelet.run(run_pod(guest, kubelet, 0), "db", cpus=1)
    assert processes.allowed(db).mems == {0}
