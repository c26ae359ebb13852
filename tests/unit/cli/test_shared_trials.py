"""A plan shares trials among replicas and equal nodes. That must save work, and change nothing else."""

import pytest
import yaml

from agent.dry_run import cluster_plan
from agent.scheduler.node import NodeModel
from tests.benchmarks.plan import NUMA, REQUIRED, apart, deployment, near, spread


def stateful_set(*arguments, **options):
    return deployment(*arguments, **options) | {"kind": "StatefulSet"}


def avoids(label, value):
    term = {"labelSelector": {"matchLabels": {label: value}}, "topologyKey": "machine"}
    return {"podAntiAffinity": {REQUIRED: [term]}}


@pytest.fixture
def both_ways(nearfar, monkeypatch, tmp_path):
    """Plan as usual and then with no sharing. Check that the outputs are equal, and count the trials."""
    try_pod, trials = NodeModel.try_pod, []

    def counting(*arguments):
        trials.append(1)
        return try_pod(*arguments)

    def plan(manifests, config):
        (tmp_path / "config.yaml").write_text(config)
        trials.clear()
        options = ("--nodes=4:2x1x4x2", "--nodes=big=2:2x1x8x2", "--config", tmp_path / "config.yaml")
        result = nearfar("plan", "-", "--json", *options, input=yaml.safe_dump_all(manifests))
        assert result.exit_code in (0, 1) and result.stdout
        return result.stdout, len(trials)

    def run(manifests, config=""):
        monkeypatch.setattr(NodeModel, "try_pod", counting)
        output, shared = plan(manifests, config)
        monkeypatch.setattr(cluster_plan, "tells_replicas_apart", lambda *_: True)
        expected, unshared = plan(manifests, config)
        assert output == expected
        return shared, unshared

    return run


@pytest.mark.parametrize("kind", [deployment, stateful_set])
def test_sharing_saves_trials_and_gives_the_same_plan(both_ways, kind):
    shared, unshared = both_ways(
        [
            kind("db", 8, 3, NUMA, guaranteed=True, sidecar=True),
            kind("cache", 8, 1, NUMA | near("db"), guaranteed=True),
            kind("worker", 8, 0.5, spread("worker")),
            kind("broker", 14, 1, apart("broker"), guaranteed=True),
        ]
    )
    assert shared < unshared * 0.6


@pytest.mark.parametrize(
    ("kind", "rules", "config"),
    [
        pytest.param(deployment, avoids("io.kubernetes.pod.name", "db-2"), "", id="a rule on the pod's name"),
        pytest.param(
            stateful_set,
            avoids("statefulset.kubernetes.io/pod-name", "db-2"),
            "",
            id="a rule on a replica's own label",
        ),
        pytest.param(
            deployment,
            NUMA,
            "policies: [{name: one, select: {pod: db-2}, placement: {own: numa}}]",
            id="a policy for one pod",
        ),
    ],
)
def test_nothing_is_shared_if_replicas_can_be_told_apart(both_ways, kind, rules, config):
    manifests = [kind("db", 6, 2, NUMA, guaranteed=True), kind("web", 6, 1, rules, guaranteed=True)]
    shared, unshared = both_ways(manifests, config)
    assert shared == unshared
