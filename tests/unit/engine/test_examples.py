"""Each example does what its first lines say, run by the command that they give."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent.cli.plan import command
from tests.support.node import cpus

ROOT = Path(__file__).parents[3]


def planned(name):
    arguments = re.search(r"nearfar plan (.*)", (ROOT / "examples" / name).read_text())[1].split()
    paths = [str(ROOT / word) if word.startswith("examples/") else word for word in arguments]
    result = CliRunner().invoke(command, ["--json", *paths])
    assert result.exit_code == 0, result.output
    containers = json.loads(result.stdout)["containers"]
    assert [container["warnings"] for container in containers] == [[]] * len(containers)
    return {f"{x['pod']}/{x['name']}": cpus(x["cpus"]) for x in containers}


def zones(own, size):
    return {cpu // size for cpu in own}


def peter(on):
    assert (
        zones(on["meadow/peter"] | on["meadow/sheep"], 8) == zones(on["meadow/peter"], 8)
        and len(on["meadow/peter"]) == 2
    )
    assert not zones(on["meadow/peter"], 16) & zones(on["meadow/wolf"], 16)
    assert len(on["village/web"]) == 22


def replicas(on):
    assert sorted(map(list, (zones(own, 16) for own in on.values()))) == [[0], [1]]


def cache(on):
    assert len(zones(on["cache/cache"] | on["database/database"], 8)) == 1


def noisy_job(on):
    assert len(zones(on["trader/trader"], 8)) == 1
    assert zones(on["crunch-0/worker"], 8) == {0, 1, 2, 3} - zones(on["trader/trader"], 8)


def performance_cores(on):
    assert on["inference/model"] | on["inference/tokenizer"] == cpus("0-7")


def dedicated_socket(on):
    assert zones(on["database/database"], 16) == {1} and on["web/web"] == cpus("0-15")


def postgres(on):
    database = on["pg-0/postgres"]
    assert len(database) == 6 and len(zones(database, 2)) == 3 and len(zones(database, 8)) == 1
    assert on["pg-0/pooler"] == cpus("0-31") - database


def redis_shards(on):
    caches = [zones(on.pop(f"redis-{n}/redis"), 8) for n in range(3)]
    assert list(map(len, caches)) == [1] * 3 and len(owned := set().union(*caches)) == 3
    assert [zones(own, 8) for own in on.values()] == [set(range(8)) - owned] * 4


def inference_servers(on):
    servers = [on[f"vllm-{n}/vllm"] for n in range(4)]
    assert [(len(x), len(zones(x, 2)), len(zones(x, 32))) for x in servers] == [(12, 12, 1)] * 4
    assert len(zones(set().union(*servers), 2)) == 48
    assert {cpu ^ 1 for own in servers for cpu in own} < on["gateway/gateway"]


def dpdk_router(on):
    assert len(on["router/router"]) == 4 and on["router/router"] < cpus("16-31")


def lending(on):
    lent = on["api-0/api"] | on["api-1/api"]
    assert len(lent) == 8 and on["batch/batch"] == cpus("0-15") - on["database/database"]
    assert on["web/web"] == on["batch/batch"] - lent


CHECKS = {
    "services-lend-to-batch.yaml": lending,
    "postgres-with-a-pooler.yaml": postgres,
    "redis-shards.yaml": redis_shards,
    "inference-servers.yaml": inference_servers,
    "dpdk-router.yaml": dpdk_router,
    "peter-and-the-wolf.yaml": peter,
    "replicas-one-to-a-socket.yaml": replicas,
    "cache-beside-database.yaml": cache,
    "noisy-job-off-the-cache.yaml": noisy_job,
    "performance-cores-only.yaml": performance_cores,
    "dedicated-socket.yaml": dedicated_socket,
}


@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.yaml")))
def test_example(name):
    CHECKS[name](planned(name))


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        ("2x8x2,memory=32Gi,hugepages-1Gi=2Gi,nic=ens1@1", "no local room for 4Gi of 1Gi huge pages"),
        ("2x8x2,memory=32Gi,hugepages-1Gi=8Gi,nic=ens1@1,offline=18-31", "no room near enough to ens1"),
        ("2x8x2,memory=32Gi,hugepages-1Gi=8Gi", 'no device "ens1"'),
    ],
)
def test_the_router_is_refused_unless_all_is_local(machine, words):
    files = [str(ROOT / "examples" / folder / "dpdk-router.yaml") for folder in ("config", "")]
    result = CliRunner().invoke(command, ["--json", "--machine", machine, "--config", *files])
    [refusal] = json.loads(result.stdout)["refused"]
    assert result.exit_code == 1 and words in refusal["reason"]
