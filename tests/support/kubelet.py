"""Pods and containers as NRI shows them after the kubelet and containerd have had their say."""

import hashlib
import itertools
import uuid

from nri_proto.generated import nri_pb2 as api

MIB = 1 << 20
GIB = 1 << 30
_PERIOD = 100_000
_serial = itertools.count()


def _new_id(name):
    return hashlib.sha256(f"{name}/{next(_serial)}".encode()).hexdigest()


def make_resources(cpu=0, cpu_limit=0, memory_limit=0, *, cpus="", mems=""):
    """The cgroup values for a CPU request and limit in thousandths, and a memory limit in bytes."""
    resources = api.LinuxResources(cpu=api.LinuxCPU(cpus=cpus, mems=mems))
    resources.cpu.shares.value = min(max(cpu * 1024 // 1000, 2), 262_144)
    resources.cpu.period.value = _PERIOD
    if cpu_limit:
        resources.cpu.quota.value = max(cpu_limit * _PERIOD // 1000, 1000)
    if memory_limit:
        resources.memory.limit.value = memory_limit
    return resources


def _cgroup_parent(uid, qos, driver):
    tier = [] if qos == "Guaranteed" else [qos.lower()]
    if driver == "cgroupfs":
        return "/".join(["", "kubepods", *tier, f"pod{uid}"])
    names = ["kubepods", *tier, f"pod{uid.replace('-', '_')}"]
    return "".join(f"/{'-'.join(names[: depth + 1])}.slice" for depth in range(len(names)))


def _cgroups_path(parent, container_id):
    if parent.endswith(".slice"):
        return f"{parent.rpartition('/')[2]}:cri-containerd:{container_id}"
    return f"{parent}/{container_id}"


def cgroup_directory(pod, container):
    """Where runc puts the container's cgroup, relative to the cgroup root."""
    parent = pod.linux.cgroup_parent
    leaf = f"cri-containerd-{container.id}.scope" if parent.endswith(".slice") else container.id
    return f"{parent}/{leaf}".lstrip("/")


def make_pod(
    name,
    *,
    namespace="default",
    qos="Guaranteed",
    annotations=None,
    labels=None,
    cpu=0,
    memory_limit=0,
    uid=None,
    id=None,
    driver="cgroupfs",
    runtime_handler="",
):
    """A sandbox. `cpu` (thousandths) and `memory_limit` are the totals of its containers."""
    uid = uid or str(uuid.uuid5(uuid.NAMESPACE_URL, f"{namespace}/{name}"))
    identity = {"name": name, "namespace": namespace, "uid": uid}
    pod = api.PodSandbox(
        id=id or _new_id(name),
        labels={**{f"io.kubernetes.pod.{key}": value for key, value in identity.items()}, **(labels or {})},
        annotations={
            "kubernetes.io/config.seen": "2026-01-01T00:00:00.000000000Z",
            "kubernetes.io/config.source": "api",
            **(annotations or {}),
        },
        runtime_handler=runtime_handler,
        **identity,
    )
    pod.linux.cgroup_parent = _cgroup_parent(uid, qos, driver)
    pod.linux.cgroups_path = _cgroups_path(pod.linux.cgroup_parent, pod.id)
    pod.linux.pod_resources.CopyFrom(make_resources(cpu, cpu if qos == "Guaranteed" else 0, memory_limit))
    return pod


def make_container(
    pod,
    name="app",
    *,
    cpu=0,
    cpu_limit=None,
    memory_limit=None,
    memory_request=0,
    node_memory=64 * GIB,
    cpus="",
    mems="",
    id=None,
):
    """A container before its creation. In a Guaranteed pod the limits default to `cpu` and 128 MiB."""
    parent = pod.linux.cgroup_parent
    guaranteed = "besteffort" not in parent and "burstable" not in parent
    if cpu_limit is None:
        cpu_limit = cpu if guaranteed else 0
    if memory_limit is None:
        memory_limit = 128 * MIB if guaranteed else 0
    labels = {key: value for key, value in pod.labels.items() if key.startswith("io.kubernetes.pod.")}
    container = api.Container(
        id=id or _new_id(name),
        pod_sandbox_id=pod.id,
        name=name,
        labels={**labels, "io.kubernetes.container.name": name},
        annotations={
            "io.kubernetes.cri.container-name": name,
            "io.kubernetes.cri.container-type": "container",
            "io.kubernetes.cri.sandbox-id": pod.id,
            "io.kubernetes.cri.sandbox-name": pod.name,
            "io.kubernetes.cri.sandbox-namespace": pod.namespace,
            "io.kubernetes.cri.sandbox-uid": pod.uid,
        },
        env=[b"PATH=/usr/local/bin:/usr/bin:/bin", f"HOSTNAME={pod.name}".encode()],
        mounts=_mounts(pod),
    )
    linux = container.linux
    linux.cgroups_path = _cgroups_path(parent, container.id)
    linux.resources.CopyFrom(make_resources(cpu, cpu_limit, memory_limit, cpus=cpus, mems=mems))
    if guaranteed:
        linux.oom_score_adj.value = -997
    elif "besteffort" in parent:
        linux.oom_score_adj.value = 1000
    else:
        linux.oom_score_adj.value = min(max(1000 - 1000 * memory_request // node_memory, 3), 999)
    return container


def _mounts(pod):
    home = f"/var/lib/kubelet/pods/{pod.uid}"
    kernel = {"/proc": "proc", "/dev": "tmpfs", "/dev/pts": "devpts", "/sys": "sysfs"}
    bound = {
        "/etc/hosts": (f"{home}/etc-hosts", "rw"),
        "/dev/termination-log": (f"{home}/containers/termination-log", "rw"),
        "/var/run/secrets/kubernetes.io/serviceaccount": (f"{home}/volumes/kube-api-access", "ro"),
    }
    return [
        *(
            api.Mount(destination=at, type=kind, source=kind, options=["nosuid"])
            for at, kind in kernel.items()
        ),
        *(
            api.Mount(destination=at, type="bind", source=source, options=["rbind", "rprivate", access])
            for at, (source, access) in bound.items()
        ),
    ]
