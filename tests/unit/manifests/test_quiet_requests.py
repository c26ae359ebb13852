import pytest
from click.testing import CliRunner

from agent.cli.main import nearfar

POD = """\
apiVersion: v1
kind: Pod
metadata:
  name: shop
  annotations: {%s}
spec:
  containers:
  - {name: db, resources: {limits: {cpu: %s, memory: 1Gi}}}
"""
ONE_POOL = "overrides: [{nodeSelector: {a: b}, quiet: {allowed: full}}]"
BALANCING = "cpu-load-balancing.crio.io: disable"


def run(*arguments, text):
    return CliRunner().invoke(nearfar, [*map(str, arguments), "-"], input=text, catch_exceptions=False).output


@pytest.mark.parametrize(
    ("annotation", "cpu", "config", "warning"),
    [
        (BALANCING, "500m", None, "cpu-load-balancing.crio.io has no effect without exclusive CPUs"),
        ("cpu-shared.crio.io/db: enable", 2, None, "cpu-shared.crio.io has no effect"),
        (BALANCING, 2, "{}", "it asks for the quiet level full, but quiet.allowed is none"),
        ("nearfar/lend: 'true'", 2, "quiet: {default: processes}", "lend has no effect at the quiet level"),
        ("cpu-quota.crio.io: disable", 2, "liftQuota: false", "cpu-quota.crio.io has no effect"),
    ],
)
def test_lint_and_plan_warn_as_the_agent_would(tmp_path, annotation, cpu, config, warning):
    (tmp_path / "config.yaml").write_text(config or "")
    options, text = ["--config", tmp_path / "config.yaml"] if config else [], POD % (annotation, cpu)
    [finding, _summary] = run("lint", *options, text=text).splitlines()
    assert finding.startswith("standard input:8: warning: ")
    assert f'the container "db": {warning}' in finding
    assert warning in " ".join(run("plan", "--machine", "cores=4", *options, text=text).split())


def test_lint_is_silent_if_some_node_may_grant_the_request(tmp_path):
    (tmp_path / "config.yaml").write_text(ONE_POOL)
    for options in ([], ["--config", tmp_path / "config.yaml"]):
        assert "nothing found" in run("lint", *options, text=POD % (BALANCING, 2))
