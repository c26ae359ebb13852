"""What tenants write must not stay in memory after their pods have gone."""

import gc
import tracemalloc

import msgspec
import pytest

from agent.caches import MEGABYTE, Cache, cached, size_of
from agent.demand.shared_demands import SharedDemands
from agent.rules.glob import compile_glob
from agent.scheduler.descheduler.known_pods import node_use_of
from agent.scheduler.node_fit.pods import read_node_use
from agent.scheduler.pods import ClusterPod
from agent.sharing import shared
from agent.workload.from_nri import read_pod
from agent.workload.model import Container, PodInfo, Qos
from nri_proto.generated import nri_pb2 as nri
from tests.support.node import settings

PLAIN = SharedDemands(settings())
WITH_A_POLICY = SharedDemands(
    settings(policies=[{"name": "all", "select": {}, "placement": {"within": "l3"}}])
)


def on_the_agent(demands, annotations, labels=None):
    pod = read_pod(nri.PodSandbox(annotations=annotations, labels=labels), PodInfo()).pod
    demands.of(Container("id", "main", pod), runs_shared=False, under_crio=False)


def in_the_descheduler(text):
    template = {"spec": {}, "labels": {}, "owners": [], "brings_devices": False}
    encoded = msgspec.json.encode(template | {"annotations": {"nearfar/placement": text}})
    node_use_of(ClusterPod("uid", "shop", "db", encoded))


def as_a_quantity(text):
    spec = {"containers": [{"resources": {"requests": {text: "1"}}}]}
    read_node_use(msgspec.json.encode({"spec": spec}))


@pytest.mark.parametrize(
    ("use", "megabytes"),
    [
        pytest.param(lambda x: on_the_agent(PLAIN, {"nearfar/placement": x}), 0.5, id="a value"),
        pytest.param(lambda x: on_the_agent(WITH_A_POLICY, {"nearfar/placement": x}), 0.5, id="a policy"),
        pytest.param(lambda x: on_the_agent(PLAIN, {f"nearfar/{x}": ""}), 0.5, id="a key"),
        pytest.param(lambda x: on_the_agent(PLAIN, {}, {x: ""}), 4.5, id="a label"),
        pytest.param(lambda x: shared(x.encode()), 4.5, id="shared bytes"),
        pytest.param(lambda x: shared(frozenset([x])), 4.5, id="a shared set"),
        pytest.param(lambda x: compile_glob(x[:4] + "*a" * 126), 2.5, id="a glob"),
        pytest.param(in_the_descheduler, 4.5, id="the descheduler"),
        pytest.param(as_a_quantity, 1.5, id="a quantity"),
    ],
)
def test_600_edits_of_250_kilobytes_leave_little_behind(use, megabytes):
    tracemalloc.start()
    try:
        for edit in range(600):
            use(str(edit).ljust(250_000, "x"))
        gc.collect()
        left, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert left < megabytes * MEGABYTE


def test_a_result_is_kept_and_an_error_is_not():
    calls = []

    @cached(MEGABYTE)
    def divide(one, other):
        calls.append(other)
        return one / other

    for _ in range(2):
        assert divide(6, 3) == 2
        with pytest.raises(ZeroDivisionError):
            divide(6, 0)
    assert calls == [3, 0, 0]


def test_a_huge_entry_pushes_nothing_out():
    cache = Cache(len, 4000)
    assert (cache["small"], cache["x" * 3900]) == (5, 3900)
    assert list(cache) == ["small"]


def test_a_size_includes_keys_and_leaves_out_classes():
    assert 2000 < size_of([{"k" * 1000: ("v" * 1000, Qos.GUARANTEED, PodInfo)}]) < 3000


def test_equal_values_become_one_object_of_their_own_type():
    first, second = ("".join(["na", "me"]) for _ in range(2))
    assert shared(first) is shared(second)
    assert [type(shared(x)) for x in (Qos.GUARANTEED, "Guaranteed")] == [Qos, str]
