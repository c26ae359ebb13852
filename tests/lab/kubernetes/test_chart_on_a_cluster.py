"""From `helm install` to `helm uninstall`. Each test goes on from where the one before it ended."""

import json
import re
import time
from contextlib import suppress
from pathlib import Path

import pytest

from agent.workload.quantity import parse_bytes, parse_cpu
from tests.lab import huge_pages
from tests.lab.host import CHECKOUT, LabError
from tests.lab.kubelet import BOUND
from tests.lab.kubernetes import workloads
from tests.lab.kubernetes.cluster import SYSTEM, ids, soon
from tests.lab.kubernetes.control_plane import NODE
from tests.lab.kubernetes.workloads import container, placement, pod

EVERY_CPU = set(range(16))
NUMA = [set(range(first, first + 4)) for first in range(0, 16, 4)]
CAP_NET_ADMIN = 1 << 12
PINNING_POLICY = {
    "name": "databases",
    "select": {"namespace": "default", "labels": {"app": "plain"}, "container": "db"},
    "placement": {"nodeName": "numa/2"},
    "preferences": {"exclusive": True},
}


@pytest.fixture(autouse=True)
def story_so_far(request):
    """After a failure the rest would only wait out their deadlines."""
    if broken := getattr(request.module, "broken", None):
        pytest.fail(f"not run, because {broken} failed", pytrace=False)
    failed_before = request.session.testsfailed
    yield
    if request.session.testsfailed > failed_before:
        request.module.broken = request.node.name


def has_event(cluster, app, pattern):
    def described():
        events = cluster.events(app)
        assert any(re.search(pattern, event) for event in events), events

    soon(described)


def entry(cluster, app):
    [found] = [item for item in cluster.status()["containers"] if item["pod"] == app]
    return found


def assert_db_is_exclusive(cluster):
    cpus = cluster.allowed()
    db = cpus.pop("shop/db")
    assert len(db) == 2 and db < NUMA[2]
    assert not any(db & others for others in cpus.values()), cpus


def assert_nobody_is_pinned(cluster):
    names = {"early/app", "shop/db", "shop/web", "low/app", "high/app", "picky/app"}
    assert cluster.allowed() == dict.fromkeys(names, EVERY_CPU)
    assert cluster.allowed("Mems") == {name: {0, 1, 2, 3} for name in names}


def test_the_chart_installs_and_the_agent_runs_confined(cluster):
    cluster.apply(pod("early", container("app")))
    soon(lambda: cluster.pod("app=early"))
    cluster.helm("install")
    agent = soon(cluster.ready_agent)
    assert agent["spec"]["serviceAccountName"] == "nearfar"
    assert agent["status"]["containerStatuses"][0]["restartCount"] == 0
    status = cluster.status()
    assert (status["agent"]["apply"], status["agent"]["apply_reason"]) == ("cgroup", "")
    assert cluster.allowed() == {"early/app": EVERY_CPU}

    process = "/proc/" + cluster.guest.run("pgrep -xo nearfar").strip()
    assert f"CapEff:\t{CAP_NET_ADMIN:016x}" in cluster.guest.run(f"cat {process}/status")
    assert re.search(r"^overlay / overlay ro,", cluster.guest.run(f"cat {process}/mounts"), re.MULTILINE)
    assert len(set(cluster.guest.run(f"readlink {process}/ns/cgroup /proc/1/ns/cgroup").split())) == 2


def test_the_service_account_can_do_no_more_than_it_needs(cluster):
    def can(*what):
        try:
            return cluster.kubectl(
                "auth", "can-i", "--as=system:serviceaccount:kube-system:nearfar", *what
            ).strip()
        except LabError as error:
            return str(error).split("\n")[1]

    assert can("watch", "pods") == "yes"
    assert [can("get", "secrets"), can("patch", "pods"), can("patch", "nodes", "-A")] == ["no"] * 3


def test_the_doctor_finds_nothing_wrong_from_inside_the_pod(cluster):
    said = cluster.in_agent("nearfar", "doctor")
    assert {"nri", "cgroup", "udev", "kubelet", "agent"} <= set(re.findall(r"^ok +(\w+)", said, re.MULTILINE))


def test_a_bound_container_far_from_the_pool_can_use_the_huge_pages_in_its_spec(cluster):
    cluster.apply(workloads.huge_page_pod("pages", placement(**{"*": {"nodeName": "numa/1"}}) | BOUND))

    def first_words():
        with suppress(LabError):
            if said := cluster.kubectl("logs", "pages", "--container=db"):
                return said
        raise AssertionError("it has printed nothing yet")

    assert soon(first_words) == "touched\n"
    soon(lambda: cluster.pod("app=pages"))
    pid = cluster.read("pages/db", "cgroup.procs")
    assert huge_pages.touched_mib(cluster.guest, pid) == {huge_pages.POOL_NODE: huge_pages.USED_MIB}
    assert cluster.allowed()["pages/db"] < NUMA[1]
    assert cluster.allowed("Mems")["pages/logs"] == {1}, "only the spec says that this one has none"
    limit = cluster.read("pages/db", "../hugetlb.2MB.max")
    assert int(limit) == huge_pages.USED_MIB << 20, "without an API server, the agent reads this"
    cluster.kubectl("delete", "pod", "pages", "--grace-period=1")


def test_an_annotated_deployment_is_pinned_as_asked(cluster):
    annotations = placement(db={"nodeName": "numa/2"}) | {
        "nearfar/pin-memory": "db: true",
        "nearfar/affinity": "web: [db]",
        "nearfar/anti-afinity": "web: [batch]",
    }
    containers = container("db", exclusive=2), workloads.guaranteed_sharer("web")
    cluster.apply(workloads.deployment(pod("shop", *containers, annotations=annotations)))
    soon(lambda: cluster.pod("app=shop"))
    assert_db_is_exclusive(cluster)
    cpus = cluster.allowed()
    assert cpus["shop/web"] == NUMA[2] - cpus["shop/db"]
    assert cpus["early/app"] == EVERY_CPU - cpus["shop/db"]
    mems = cluster.allowed("Mems")
    assert (mems["shop/db"], mems["shop/web"]) == ({2}, {0, 1, 2, 3})


def test_a_typo_shows_in_describe(cluster):
    has_event(
        cluster,
        "shop",
        r'Warning BadAnnotation .* nearfar .*anti-afinity.*did you mean "nearfar/anti-affinity"',
    )


def test_a_priority_class_drives_a_preemption(cluster):
    term = {
        "weight": 100,
        "preference": {"matchExpressions": [{"key": "numa", "operator": "In", "values": ["3"]}]},
    }
    prefers = placement(app={"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [term]}})
    cluster.apply(
        workloads.priority_class("urgent", 1000), pod("low", container("app", 4), annotations=prefers)
    )
    soon(lambda: cluster.pod("app=low"))
    assert cluster.allowed()["low/app"] == NUMA[3]

    needs = placement(app={"nodeName": "numa/3"})
    cluster.apply(pod("high", container("app", 4), annotations=needs, priorityClassName="urgent"))
    soon(lambda: cluster.pod("app=high"))
    cpus = cluster.allowed()
    assert (cpus["high/app"], cpus["low/app"]) == (NUMA[3], NUMA[1])
    assert (entry(cluster, "high")["priority"], entry(cluster, "low")["priority"]) == (1000, 0)
    assert cluster.pod("app=low")["status"]["containerStatuses"][0]["restartCount"] == 0
    has_event(cluster, "low", r"Normal MovedForPriority .* nearfar app: .*high.*12-15 -> 4-7")


def test_the_pod_sees_enough_to_measure_exclusive_cpus(cluster):
    def measured():
        found = entry(cluster, "high")["measured"]
        assert found and None not in found.values(), found

    soon(measured)


def test_a_refusal_shows_in_describe(cluster):
    cluster.apply(
        pod("picky", container("app"), annotations=placement(app={"nodeSelector": {"disk": "ssd"}}))
    )
    has_event(cluster, "picky", r"Warning PlacementRefused .* nearfar app: .*disk=ssd")
    has_event(cluster, "picky", r"Warning Failed .* kubelet .*disk=ssd")
    assert "picky/app" not in cluster.allowed()


def test_a_config_map_edit_and_a_node_label_take_effect_with_no_restart(cluster):
    before = soon(cluster.ready_agent)
    cluster.values["config"] |= {
        "reserved": {"cpus": "0-1"},
        "policies": [PINNING_POLICY],
        "overrides": [
            {"nodeSelector": {"pool": "fast"}, "zones": [{"cpus": "2-3", "labels": {"disk": "ssd"}}]}
        ],
    }
    cluster.helm("upgrade")

    def reloaded():
        # Any change to a pod makes the kubelet refresh its volumes now, not within a minute.
        cluster.kubectl(
            SYSTEM, "annotate", "--overwrite", "pod", before["metadata"]["name"], f"at={time.time()}"
        )
        assert cluster.status()["reserved"] == "0-1"

    soon(reloaded)
    assert [refusal["pod"] for refusal in cluster.status()["refused"]] == ["picky"]
    cluster.kubectl("label", "node", NODE, "pool=fast")
    soon(lambda: cluster.pod("app=picky"))
    assert cluster.allowed()["picky/app"] == {2, 3}
    containers = [
        agent["status"]["containerStatuses"][0]["containerID"]
        for agent in (before, soon(cluster.ready_agent))
    ]
    assert containers[0] == containers[1]


def test_a_policy_in_the_values_pins_a_burstable_deployment_without_annotations(cluster):
    cluster.apply(workloads.deployment(pod("plain", container("db", exclusive=1), container("pooler"))))
    running = soon(lambda: cluster.pod("app=plain"))
    assert running["status"]["qosClass"] == "Burstable"
    cpus = cluster.allowed()
    db = cpus.pop("plain/db")
    assert len(db) == 1 and db < NUMA[2]
    assert not any(db & others for others in cpus.values()), cpus
    said = cluster.in_agent("nearfar", "explain", f"default/{running['metadata']['name']}/db")
    assert 'from the policy "databases"' in " ".join(said.split())

    def gone():
        assert not cluster.kubectl("get", "pods", "--selector=app=plain", "--output=name").strip()
        assert not [item for item in cluster.status()["containers"] if item["pod"].startswith("plain-")]

    cluster.kubectl("delete", "deployment", "plain")
    soon(gone)


def test_the_topology_object_matches_status(cluster):
    def matches():
        published = {
            (zone["name"], resource["name"]): [
                (parse_cpu if resource["name"] == "cpu" else parse_bytes)(resource[key]) for key in amounts
            ]
            for zone in cluster.plane.get("noderesourcetopology", NODE)["zones"]
            for resource in zone["resources"]
        }
        # Status does not show huge pages. One node has a pool, and nobody uses it now.
        pools = {f"node-{n}": published.pop((f"node-{n}", "hugepages-2Mi")) for n in range(len(NUMA))}
        pool = pools.pop(f"node-{huge_pages.POOL_NODE}")
        assert pool[0] > 0 and pool == [pool[0]] * 3
        assert list(pools.values()) == [[0, 0, 0]] * 3
        shown = {
            (zone["name"].replace("numa/", "node-"), name): [zone[name][key] for key in amounts]
            for zone in cluster.status()["zones"]
            for name in ("cpu", "memory")
            if zone["name"].startswith("numa/")
        }
        assert published.keys() == shown.keys()
        for (zone, name), (*totals, available) in shown.items():
            *published_totals, uncharged = published[zone, name]
            assert published_totals == totals
            # A scheduler goes by requests. Status also heeds the kernel's free memory.
            assert uncharged == available if name == "cpu" else uncharged >= available
        assert cluster.status()["warnings"] == []
        return published

    amounts = ("capacity", "allocatable", "available")
    published = soon(matches)
    assert published["node-3", "cpu"] == [4000, 4000, 0]
    assert published["node-3", "memory"][2] < published["node-3", "memory"][1]
    assert published["node-0", "cpu"][:2] == [4000, 2000]


def test_a_rolling_upgrade_changes_no_cpuset(cluster):
    guest, old = cluster.guest, soon(cluster.ready_agent)
    files = [f"{folder}/cpuset.{kind}" for folder in cluster.cgroups().values() for kind in ("cpus", "mems")]
    guest.put(Path(__file__).with_name("record_writes.py"), "/run/record_writes.py")
    guest.run(f"""
        ctr -n k8s.io images tag --force {old["spec"]["containers"][0]["image"]} localhost/nearfar:next
        systemd-run --quiet --collect --unit=recorder --property=StandardOutput=truncate:/run/writes \\
            python3 -IS /run/record_writes.py {" ".join(files)}
    """)

    def held(count):
        values = set(guest.run("touch /run/writes; cat /run/writes").split())
        assert len(values) >= count
        return values

    before = soon(lambda: held(len(files)))
    cluster.values["image"] = {"tag": "next"}
    cluster.helm("upgrade")

    def replaced():
        assert cluster.ready_agent()["spec"]["containers"][0]["image"] == "localhost/nearfar:next"

    soon(replaced)
    assert json.loads(cluster.in_agent("nearfar", "rebalance", "--json"))["moves"] == []
    assert held(0) == before
    assert ids(entry(cluster, "high")["exclusive"]) == NUMA[3]


def test_uninstall_leaves_every_container_on_all_cpus_even_after_a_resize(cluster):
    assert cluster.read("shop/db", "cpu.max") == "max 100000"
    cluster.plane.helm("uninstall", "nearfar", SYSTEM, "--timeout=10m")

    def gone():
        kinds = "all,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings"
        assert not cluster.kubectl(
            SYSTEM, "get", kinds, "--selector=app.kubernetes.io/name=nearfar", "--output=name"
        )

    soon(gone)
    assert not cluster.kubectl("get", "noderesourcetopologies", "--output=name")
    assert_nobody_is_pinned(cluster)
    assert cluster.read("shop/db", "cpu.max") == "200000 100000"
    # The recorder that saw no change during the upgrade does see this one.
    writes = cluster.guest.run("systemctl stop recorder; cat /run/writes").split()
    assert f"{cluster.cgroups()['shop/db']}/cpuset.cpus=0-15" in writes

    # A resize makes the runtime apply the cpuset that it has stored.
    name = cluster.pod("app=shop")["metadata"]["name"]
    resources = {"requests": {"cpu": "3"}, "limits": {"cpu": "3"}}
    patch = {"spec": {"containers": [{"name": "db", "resources": resources}]}}
    cluster.kubectl("patch", "pod", name, "--subresource=resize", "--patch", json.dumps(patch))

    def resized():
        assert cluster.read("shop/db", "cpu.max") == "300000 100000"

    soon(resized)
    assert_nobody_is_pinned(cluster)


def assert_pinned_anew(cluster):
    cpus = cluster.allowed()
    assert len(cpus["shop/db"]) == 3 and cpus["shop/db"] < NUMA[2]
    assert not cpus["early/app"] & cpus["shop/db"]


def test_the_plain_manifest_places_again_and_release_unpins(cluster):
    manifest = CHECKOUT / "packaging/nearfar.yaml"
    cluster.kubectl("apply", "--filename", manifest)
    soon(cluster.ready_agent)
    soon(lambda: assert_pinned_anew(cluster))
    assert ids(entry(cluster, "high")["exclusive"]) == NUMA[3]
    cluster.in_agent("nearfar", "release")
    assert_nobody_is_pinned(cluster)
    cluster.kubectl("delete", "--filename", manifest, "--cascade=foreground")


def test_the_systemd_unit_can_do_its_work_inside_its_sandbox(cluster):
    cluster.guest.put(CHECKOUT / "packaging/systemd/nearfar.service", "/run/systemd/system/shipped.service")
    cluster.guest.write("/etc/nearfar/config.yaml", "{}")
    cluster.guest.run("systemctl start shipped")

    def ready():
        assert cluster.status()["agent"]["ready"]

    soon(ready)
    soon(lambda: assert_pinned_anew(cluster))
    cluster.guest.run("systemctl stop shipped; test -d /run/nearfar")
