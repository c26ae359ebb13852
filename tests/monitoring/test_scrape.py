"""A real Prometheus scrapes three agents, as the chart's objects tell it to."""

import asyncio
import contextlib
import json
import re

import pytest
import pytest_asyncio
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from tests.monitoring.busy_node import busy_node
from tests.monitoring.prometheus import discovered, fetch, prometheus, scrape_config
from tests.monitoring.test_alerts import RULES, promtool
from tests.packaging.test_chart import CHART, CHECKOUT, render

pytestmark = pytest.mark.asyncio(loop_scope="module")

MANUAL = (CHECKOUT / "docs/monitoring.md").read_text()
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(CHART.glob("files/dashboards/*"))}
QUERIES = [
    pytest.param(target["expr"], id=f"{name}: {panel['title']}: {target['refId']}")
    for name, dashboard in DASHBOARDS.items()
    for panel in dashboard["panels"]
    for target in panel.get("targets", ())
]
QUERIES += [pytest.param(query, id="manual") for query in re.findall(r"```promql\n(.*?)```", MANUAL, re.S)]


@contextlib.contextmanager
def cadvisor():
    """Yields the port of a stand-in, which knows one container."""
    registry = CollectorRegistry()
    labels = {"namespace": "shop", "pod": "db", "container": "app", "image": "pg", "id": "/kubepods/1"}
    Counter("container_cpu_usage_seconds", "", labels, registry=registry).labels(**labels).inc(5)
    Gauge("container_memory_working_set_bytes", "", labels, registry=registry).labels(**labels).set(1000)
    server, _ = start_http_server(0, "127.0.0.1", registry)
    with server:
        yield server.server_port
        server.shutdown()


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def ports():
    async with (
        busy_node("shop", metrics={"perContainer": True}) as named,
        busy_node("bank") as private,
        busy_node("trial", apply="observe", metrics={"perContainer": True, "maxContainers": 2}) as observer,
    ):
        yield {"named": named, "private": private, "observer": observer}


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def server(ports, tmp_path_factory):
    switched_on = {"podMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}
    objects = render("placer", metrics={"host": "0.0.0.0"}, monitoring=switched_on)
    agents, monitor, rules = (
        objects[x, "placer-nearfar"] for x in ("DaemonSet", "PodMonitor", "PrometheusRule")
    )
    job = scrape_config(monitor, [discovered(agents, node, port) for node, port in ports.items()])
    with cadvisor() as port:
        kubelet = {"job_name": "kubelet", "static_configs": [{"targets": [f"127.0.0.1:{port}"]}]}
        async with prometheus(
            tmp_path_factory.mktemp("prometheus"), [job, kubelet], rules["spec"]
        ) as running:
            await running.query("count(nearfar_measured_containers{mode='exclusive'}) == 3")
            yield running


async def by_label(server, label, query):
    return {labels.get(label): value for labels, value in await server.query(query)}


async def test_a_nodes_series_name_the_node_and_no_pod(server, ports):
    common = {"__name__": "nearfar_ready", "job": "nearfar", "namespace": "ops", "endpoint": "metrics"}
    found = {labels["node"]: labels for labels, _ in await server.query("nearfar_ready == 1")}
    assert found == {node: common | {"node": node, "instance": node} for node in ports}


async def test_a_containers_series_keep_their_own_names(server):
    [(labels, cpus)] = await server.query("nearfar_container_exclusive_cpus{node='named', pod='db'}")
    assert ([labels[x] for x in ("namespace", "pod", "container")], cpus) == (["shop", "db", "app"], 2)
    assert not [label for label in await server.api("labels") if label.startswith("exported_")]


async def test_only_nodes_that_opt_in_name_pods_and_no_more_than_their_bound(server):
    counts = await by_label(
        server, "node", "count by (node) (count by (node, pod) ({job='nearfar', pod!=''}))"
    )
    assert counts == {"named": 6, "observer": 2}
    assert await by_label(server, "node", "nearfar_left_out_containers") == {"named": 0, "observer": 4}


@pytest.mark.parametrize(
    ("query", "pods"),
    [
        ("nearfar_container_refused{node='named'}", {"picky"}),
        ("nearfar_container_unmet_rules{node='named', strength='preferred'} == 1", {"capped"}),
        ("nearfar_container_affected{node='named', cause='quota'}", {"capped"}),
        ("nearfar_container_affected{node='named', cause='cpus'}", {"starved"}),
        ("nearfar_container_cpu_lost_ratio{node='named'} > 0.8", {"starved"}),
        ("nearfar_container_neighbour_cpu_use{node='named', neighbour_pod='hog'}", {"web"}),
        ("nearfar_container_remote_memory_ratio{node='named', pod='db'} == 0.25", {"db"}),
        ("abs(nearfar_container_cpu_wait_ratio{node='named'} - 0.4) < 0.1", {"web"}),
        ("abs(nearfar_container_cpu_use{node='named', pod='hog'} - 3) < 0.5", {"hog"}),
        ("abs(nearfar_container_foreign_cpu_ratio{node='named'} - 0.2) < 0.1", {"db"}),
    ],
)
async def test_what_happens_to_a_container_reaches_prometheus(server, query, pods):
    assert (await by_label(server, "pod", query)).keys() == pods


@pytest.mark.parametrize("query", QUERIES)
async def test_a_query_returns_data(server, query):
    query = query.replace("$__rate_interval", "1m").replace("$node", "named")
    assert "$" not in query
    assert await server.query(query)


async def test_the_node_dashboard_offers_every_node_and_the_fleet_links_to_it(server, ports):
    _, variable = DASHBOARDS["nearfar-node"]["templating"]["list"]
    series, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
    assert await server.api(f"label/{label}/values", **{"match[]": series}) == sorted(ports)
    link = f"/d/{DASHBOARDS['nearfar-node']['uid']}?var-{variable['name']}="
    assert link in json.dumps(DASHBOARDS["nearfar-fleet"])


@pytest.mark.parametrize(
    "name", ["ContainersRefused", "CpuContention", "TooFewCpus", "ExclusiveCpusDisturbed"]
)
async def test_an_alert_sees_the_trouble_on_the_nodes_that_place(server, name):
    pending = f"ALERTS{{alertname='Nearfar{name}'}}"
    both = f"{pending} and on () count({pending}) >= 2"
    assert (await by_label(server, "node", both)).keys() == {"named", "private"}


async def test_every_rule_is_evaluated_without_an_error(server):
    await server.query("ALERTS")
    [group] = (await server.api("rules"))["groups"]
    assert {rule["name"]: rule["health"] for rule in group["rules"]} == dict.fromkeys(RULES, "ok")


async def test_promtool_finds_nothing_wrong_with_the_metrics(server, ports):
    _, text = await asyncio.to_thread(fetch, ports["named"], "/metrics")
    assert "nearfar_container_cpu_use{" in text
    promtool("check", "metrics", stdin=text)
