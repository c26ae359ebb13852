"""The chart's scheduler under its own rights, with a real agent behind the admission policy."""

import re

import pytest

from tests.lab.host import run
from tests.lab.images import write_program_image
from tests.lab.kubernetes import node
from tests.lab.kubernetes.cluster import SYSTEM, soon
from tests.lab.kubernetes.control_plane import NODE, binaries
from tests.lab.kubernetes.workloads import container, placement, pod

REPOSITORY = "lab.test/kube-scheduler"
SCHEDULER = "app.kubernetes.io/component=scheduler"
NUMA_3 = {12, 13, 14, 15}
VALUES = {
    "enabled": True,
    "replicas": 1,
    # The rest allows for emulation.
    "probeTimeoutSeconds": 60,
    "extender": {"timeoutSeconds": 60},
    "kubeScheduler": {
        "image": {"repository": REPOSITORY, "pullPolicy": "Never"},
        "leaderElection": {"leaseDuration": "10m", "renewDeadline": "5m", "retryPeriod": "30s"},
    },
}


@pytest.fixture
def scheduler_image(guest, tmp_path):
    """Tagged with the cluster's version, which the chart must find by itself."""
    program, archive = binaries() / "kube-scheduler", tmp_path / "image.tar"
    write_program_image(program, f"{REPOSITORY}:{run(program, '--version').split()[-1]}", archive)
    node.load_image(guest, archive)


def all_of_numa_3(name):
    needs = placement(app={"nodeName": "numa/3"})
    return pod(name, container("app", exclusive=4), annotations=needs, schedulerName="nearfar")


def test_a_pod_runs_where_it_fits_and_waits_with_our_reason_where_it_does_not(cluster, scheduler_image):
    cluster.values["scheduler"] = VALUES
    cluster.helm("install")
    agent = soon(cluster.ready_agent)
    published = soon(lambda: cluster.plane.get("nodeplacement", NODE))
    assert published["agent"]["pod"] == agent["metadata"]["uid"]
    cluster.plane.get("validatingadmissionpolicybinding", "nearfar-own-node")

    cluster.apply(all_of_numa_3("first"))
    soon(lambda: cluster.pod("app=first"))
    assert cluster.allowed() == {"first/app": NUMA_3}
    assert any(re.match(r"Normal Scheduled \S+ nearfar ", event) for event in cluster.events("first"))

    def turned_down():
        waiting = cluster.plane.get("pod", "second")
        assert "nodeName" not in waiting["spec"]
        assert re.search(r"FailedScheduling .* 1 nearfar: app: .*numa/3", "\n".join(cluster.events("second")))

    cluster.apply(all_of_numa_3("second"))
    soon(turned_down)
    cluster.kubectl("delete", "pod", "first", "--grace-period=1")
    soon(lambda: cluster.pod("app=second"))
    assert cluster.allowed() == {"second/app": NUMA_3}

    scheduler = cluster.pod(SCHEDULER)
    statuses = scheduler["status"]["containerStatuses"]
    assert [(each["ready"], each["restartCount"]) for each in statuses] == [(True, 0)] * 2
    name = scheduler["metadata"]["name"]
    assert cluster.plane.get(SYSTEM, "lease", "nearfar-scheduler")["spec"]["holderIdentity"].startswith(name)
    assert "forbidden" not in cluster.kubectl(SYSTEM, "logs", name, "--all-containers").lower()

    # As if from a node whose agent was taken away earlier.
    left = {"name": "left", "labels": published["metadata"]["labels"]}
    cluster.apply(published | {"metadata": left})
    cluster.plane.helm("uninstall", "nearfar", SYSTEM, "--timeout=10m")
    assert not cluster.kubectl("get", "nodeplacements", "--output=name")
    kinds = "leases,clusterroles,clusterrolebindings,validatingadmissionpolicies"
    assert not cluster.kubectl(
        SYSTEM, "get", kinds, "--selector=app.kubernetes.io/name=nearfar", "--output=name"
    )
