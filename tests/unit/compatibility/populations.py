"""The nodes on which a release is recorded: a machine, a configuration, and containers that come and go."""

import json
from typing import NamedTuple

from tests.support.kubelet import GIB, MIB, make_container, make_pod

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class Population(NamedTuple):
    machine: str
    config: dict
    steps: list
    """A pod to run, with its containers, or the name of a pod to remove."""


def pod(
    name, cpus, *, qos="Guaranteed", memory=128 * MIB, hugepages=None, namespace="default", **preferences
):
    """`cpus` is the request of its one container, or a map of requests by container name."""
    requests = cpus if isinstance(cpus, dict) else {"app": cpus}
    annotations = {
        f"nearfar/{key.replace('_', '-')}": json.dumps(value) for key, value in preferences.items()
    }
    sandbox = make_pod(
        name,
        id=name,
        uid=f"uid-{name}",
        namespace=namespace,
        qos=qos,
        annotations=annotations,
        labels={"app": name},
        cpu=round(sum(requests.values()) * 1000),
    )
    containers = []
    for own, cpu in requests.items():
        container = make_container(
            sandbox, own, id=f"{name}-{own}", cpu=round(cpu * 1000), memory_limit=memory
        )
        # These keep the recording small. None of them bears on a placement here.
        for field in ("annotations", "env", "mounts"):
            container.ClearField(field)
        if hugepages is not None:
            container.linux.resources.hugepage_limits.add(page_size="2MB", limit=hugepages)
        containers.append(container)
    return sandbox, containers


def burstable(name, cpus=0.2, **more):
    return pod(name, cpus, qos="Burstable", **more)


def rules(**fields):
    return {"*": fields}


def required(app, level):
    return {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": level}]}


def towards(name):
    match = {"key": "pod/name", "operator": "Equals", "values": [name]}
    return {"app": [{"scope": {"operator": "AlwaysTrue"}, "match": match, "weight": 10}]}


def on_core(number, name):
    return pod(name, 2, placement=rules(nodeName=f"core/{number}"))


POPULATIONS = {
    "rules-and-devices": Population(
        "sockets=2,nodes=2,cores=6,threads=2,memory=8Gi,hugepages-2Mi=1Gi,nic=eth0@1,gpu=3",
        {},
        [
            burstable("dns", namespace="kube-system", prefer_reserved_cpus=True),
            burstable("web", memory=0),
            pod("idle", 0, qos="BestEffort", memory=0),
            pod("db", 4, memory=2 * GIB, placement=rules(within="numa")),
            pod("router", 3, hugepages=512 * MIB, placement=rules(wholeCores=True, nearDevices=["eth0"])),
            pod("model", 4, hide_hyperthreads=True, placement=rules(nodeName="numa/3")),
            pod("mixed", 2.5, prefer_shared_cpus=False),
            burstable("cache", affinity=towards("db")),
            burstable("noisy", 1, anti_affinity=towards("router")),
            pod("replica", 2, placement=rules(podAntiAffinity=required("db", "socket"))),
            burstable("proxy", placement=rules(podAffinity=required("router", "numa"))),
            pod("shop", {"front": 1, "back": 2, "logs": 0.1}, affinity={"front": ["back"]}),
            pod("movable", 2, movable=True),
        ],
    ),
    # Containers that came while the node was nearly full, and stayed where they were when room appeared.
    "fragmented": Population(
        "sockets=2,nodes=2,cores=4,threads=2,memory=4Gi",
        {},
        [
            burstable("web"),
            *(on_core(number, f"job{number}") for number in range(1, 16) if number not in (2, 7, 9, 13)),
            pod("across", 6),
            "job4",
            "job12",
            pod("far", 3, affinity=towards("job15")),
            pod("odd", 1),
            pod("last", 1),
            pod("squeezed", 1),
            *(f"job{number}" for number in (1, 3, 5, 6, 8, 10, 11, 14)),
        ],
    ),
    "full": Population(
        "sockets=2,cores=4,threads=2,memory=8Gi,isolated=7,15",
        {"sharedLevel": "numa", "reserved": {"cpus": "0"}},
        [
            burstable("web"),
            burstable("api"),
            pod("polling", 1, require_isolated_cpus=True),
            pod("batch", 6),
            pod("db", 3, namespace="kube-system", priority=100),
            pod("urgent", 6, namespace="kube-system", priority=1000),
        ],
    ),
    # Each way to get memory nodes. Every exclusive container has whole cores.
    "memory": Population(
        "sockets=2,nodes=2,cores=6,threads=2,memory=4Gi,pmem=8Gi,hugepages-2Mi=512Mi,nic=eth0@1",
        {},
        [
            burstable("web", hugepages=0),
            pod("db", 4, memory=2 * GIB, hugepages=0),
            pod("large", 2, memory=5 * GIB, hugepages=0),
            pod("router", 2, hugepages=256 * MIB, placement=rules(nearDevices=["eth0"])),
            pod("tables", 2, hugepages=768 * MIB),
            pod("mixed", 2.5, prefer_shared_cpus=False, hugepages=0),
            burstable("cache", affinity=towards("db"), hugepages=0),
            burstable("unlimited", memory=0, affinity=towards("db"), hugepages=0),
            burstable("bound", memory=0, pin_memory=True, affinity=towards("router"), hugepages=0),
            pod("unbound", 2, pin_memory=False, hugepages=0),
            pod("local", 2, placement=rules(localMemory=True), hugepages=0),
            pod("unknown-pages", 2),
            pod("slow", 2, memory_type="pmem", hugepages=0),
        ],
    ),
    "homes": Population(
        "sockets=2,nodes=2,cores=4,threads=2,memory=4Gi",
        {"sharedLevel": "numa"},
        [
            *(burstable(f"web{number}", 1, memory=GIB) for number in range(5)),
            pod("db", 4, memory=GIB),
            pod("wide", 10, memory=GIB),
            "web1",
            burstable("late", 1),
        ],
    ),
    "shared-cores": Population(
        "sockets=2,cores=8,threads=2,memory=8Gi",
        {},
        [
            burstable("web"),
            *(pod(f"small{number}", 1) for number in range(6)),
            *(pod(f"movable{number}", 1, movable=True) for number in range(4)),
            pod("odd", 3),
            pod("mixed", 1.5),
        ],
    ),
}
