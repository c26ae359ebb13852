import json

import pytest

from agent.workload.from_nri import qos_of, read_container, read_pod, resized, resources_of
from agent.workload.model import PodInfo, Qos, Resources
from nri_proto.generated import nri_pb2 as nri
from tests.support.kubelet import GIB, MIB, make_container, make_pod, make_resources


def read(pod, container):
    return read_container(container, read_pod(pod, PodInfo()), 64 * GIB)


@pytest.mark.parametrize("driver", ["cgroupfs", "systemd"])
@pytest.mark.parametrize("qos", list(Qos))
def test_qos_comes_from_the_cgroup_parent(driver, qos):
    assert qos_of(make_pod("p", qos=qos.value, driver=driver).linux.cgroup_parent) is qos


@pytest.mark.parametrize("qos", [Qos.BURSTABLE, Qos.GUARANTEED])
def test_every_request_is_recovered_exactly(qos):
    for milli in (*range(3, 4200), 63_999, 255_999, 256_000):
        assert resources_of(make_resources(milli, milli), qos).cpu_request == milli


@pytest.mark.parametrize(
    ("shares", "limit", "request_"),
    [
        pytest.param(262_144, 300_000, 300_000, id="above the largest shares"),
        pytest.param(2, 4000, 4000, id="cut to nothing by another policy"),
        pytest.param(4, 4000, 4000, id="cut to the CPU count"),
        pytest.param(512, 1500, 1500, id="cut to the shared part"),
        pytest.param(2048, 0, 2000, id="quotas are switched off"),
        pytest.param(2**64 - 1, 0, 256_000, id="absurd"),
    ],
)
def test_a_guaranteed_request_where_shares_do_not_show_it(shares, limit, request_):
    values = make_resources(cpu_limit=limit)
    values.cpu.shares.value = shares
    resources = resources_of(values, Qos.GUARANTEED)
    assert (resources.cpu_request, resources.cpu_limit) == (request_, request_)


def test_no_limits_are_spelled_as_minus_one():
    values = make_resources()
    values.cpu.quota.value = values.memory.limit.value = -1
    assert resources_of(values, Qos.BURSTABLE) == Resources()


@pytest.mark.parametrize(
    ("asked", "limit", "recovered"),
    [
        pytest.param(8 * GIB, 0, 8 * GIB, id="from the OOM score"),
        pytest.param(8 * GIB, 16 * GIB, 8 * GIB, id="below the limit"),
        pytest.param(MIB, 2 * MIB, 2 * MIB, id="too small to show"),
        pytest.param(0, 16 * GIB, 68719477, id="none counts as a thousandth of the machine"),
    ],
)
def test_a_burstable_memory_request(asked, limit, recovered):
    pod = make_pod("p", qos="Burstable")
    container = read(pod, make_container(pod, memory_request=asked, memory_limit=limit))
    assert container.resources.memory_request == recovered


def test_huge_pages():
    values = make_resources()
    for size, limit in (("1GB", 2 * GIB), ("2MB", 4 * MIB), ("64KB", 0), ("huge", 1)):
        values.hugepage_limits.add(page_size=size, limit=limit)
    assert resources_of(values, Qos.GUARANTEED).hugepages == ((2 * MIB, 4 * MIB), (GIB, 2 * GIB))


def test_a_pod_has_its_totals_and_stands_in_for_a_missing_uid():
    sandbox = make_pod("p", cpu=3500, memory_limit=GIB, labels={"app": "db"})
    sandbox.uid = ""
    pod = read_pod(sandbox, PodInfo(priority=7)).pod
    assert pod.total == Resources(3500, 3500, GIB, GIB)
    assert (pod.uid, pod.labels["app"], pod.info.priority) == (sandbox.id, "db", 7)


def declaring(**requests):
    return {"noderesource.dev/resources": json.dumps({"containers": {"app": {"requests": requests}}})}


def test_the_annotation_adds_precision():
    pod = make_pod("p", qos="Burstable", annotations=declaring(cpu="2m", memory="100Mi"))
    container = read(pod, make_container(pod, cpu=2, memory_request=100 * MIB))
    assert (container.resources.cpu_request, container.resources.memory_request) == (2, 100 * MIB)
    assert container.warnings == ()


@pytest.mark.parametrize(
    ("annotations", "warning"),
    [
        pytest.param(declaring(cpu="64"), "the runtime gives other values", id="more CPUs than it has"),
        pytest.param(declaring(memory="1Ti"), "the runtime gives other values", id="above its limit"),
        pytest.param(declaring(cpu="two"), "is not a quantity", id="malformed"),
    ],
)
def test_the_annotation_cannot_claim_what_the_runtime_denies(annotations, warning):
    pod = make_pod("p", annotations=annotations)
    container = read(pod, make_container(pod, cpu=1000))
    assert container.resources == Resources(1000, 1000, 128 * MIB, 128 * MIB)
    assert warning in container.warnings[0]


def test_a_slip_in_a_container_name_is_pointed_out():
    pod = make_pod("p", annotations={"nearfar/affinity": "wokrer: [db]"})
    assert 'did you mean "worker"' in read(pod, make_container(pod, "worker")).warnings[0]


def test_zero_in_a_resize_means_unchanged():
    pod = make_pod("p")
    container = make_container(pod, cpu=2000, cpus="2-3")
    requested = nri.LinuxResources()
    requested.cpu.shares.value = 0
    requested.memory.limit.value = GIB
    after = resized(container, requested)
    assert read(pod, after).resources == Resources(2000, 2000, GIB, GIB)
    assert after.linux.resources.cpu.cpus == "2-3"
    assert container.linux.resources.memory.limit.value == 128 * MIB


@pytest.mark.parametrize(
    ("qos", "given", "claim"),
    [
        pytest.param("Burstable", {"cpu": 10}, {"memory": "32Gi"}, id="the highest OOM score"),
        pytest.param(
            "Burstable", {"cpu": 10, "memory_limit": 40 * GIB}, {"memory": "32Gi"}, id="a high limit"
        ),
        pytest.param("Burstable", {"memory_request": GIB}, {"memory": "1100Mi"}, id="a little too much"),
        pytest.param("BestEffort", {}, {"memory": "32Gi"}, id="BestEffort"),
        pytest.param("Guaranteed", {"memory_limit": 0}, {"memory": "32Gi"}, id="ephemeral"),
        pytest.param("Guaranteed", {"cpu": 256_000}, {"cpu": "700"}, id="the most shares"),
    ],
)
def test_only_a_trusted_pod_may_claim_what_the_runtime_does_not_confirm(qos, given, claim):
    honest, claiming = make_pod("p", qos=qos), make_pod("p", qos=qos, annotations=declaring(**claim))
    message, reading = make_container(claiming, **given), read_pod(claiming, PodInfo())
    container = read_container(message, reading, 64 * GIB)
    assert container.resources == read(honest, make_container(honest, **given)).resources
    assert "the runtime gives other values" in container.warnings[0]
    trusted = read_container(message, reading, 64 * GIB, trusted=True)
    assert (trusted.resources != container.resources, trusted.warnings) == (True, ())


@pytest.mark.parametrize("mib", [1, 65, 66, 131, 1024, 30_000, 65_536])
def test_an_honest_memory_request_is_always_confirmed(mib):
    pod = make_pod("p", qos="Burstable", annotations=declaring(memory=f"{mib}Mi"))
    container = read(pod, make_container(pod, memory_request=mib * MIB))
    assert container.resources.memory_request == mib * MIB
    assert container.warnings == ()
