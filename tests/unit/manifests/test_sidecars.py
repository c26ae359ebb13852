import pytest

from agent.config.model import Settings
from tests.unit.manifests.samples import container, findings, pod

APP = container(cpu=4, memory="1Gi")
EXACT = container("logs", cpu="100m", memory="64Mi")
LOOSE = {"name": "logs", "resources": EXACT["resources"] | {"requests": {"cpu": "10m"}}}
ISTIO = {"sidecar.istio.io/inject": "true"}
ISTIO_SIZES = {
    f"sidecar.istio.io/proxy{resource}{side}": amount
    for resource, amount in (("CPU", "200m"), ("Memory", "128Mi"))
    for side in ("", "Limit")
}


@pytest.mark.parametrize(
    ("manifest", "culprit"),
    [
        (pod("p", APP, LOOSE), 'the container "logs"'),
        (pod("p", APP, container("logs", cpu=1)), 'the container "logs"'),
        (pod("p", APP, initContainers=[{"name": "setup"}]), 'the container "setup"'),
        (pod("p", APP, initContainers=[LOOSE | {"restartPolicy": "Always"}]), 'the container "logs"'),
        (pod("p", APP, labels=ISTIO), "Istio's default sidecar"),
        (pod("p", APP, annotations={"linkerd.io/inject": "enabled"}), "Linkerd's default sidecar"),
    ],
)
def test_a_sidecar_that_costs_the_exclusive_cpus_is_named(tmp_path, manifest, culprit):
    (warning,) = findings(tmp_path, manifest)
    assert warning.severity == "warning"
    assert warning.message.startswith(f'{culprit} makes the pod Burstable, so "app" gets no exclusive CPUs')


@pytest.mark.parametrize(
    "manifest",
    [
        pod("p", APP, EXACT),
        pod("p", container(cpu="500m", memory="1Gi"), LOOSE),
        pod("p", container(cpu=4), LOOSE),
        pod("p", APP, LOOSE, annotations={"nearfar/prefer-shared-cpus": "true"}),
        pod("p", APP, {"name": "logs"}, resources={"limits": {"cpu": 5, "memory": "2Gi"}}),
        pod("p", APP, labels=ISTIO, annotations=ISTIO_SIZES),
        pod("p", APP, labels={"sidecar.istio.io/inject": "false"}),
    ],
)
def test_a_sidecar_that_costs_nothing_is_not(tmp_path, manifest):
    assert findings(tmp_path, manifest) == []


def test_nothing_is_lost_where_no_node_grants_exclusive_cpus(tmp_path):
    assert findings(tmp_path, pod("p", APP, LOOSE), variants=[Settings(prefer_shared_cpus=True)]) == []
