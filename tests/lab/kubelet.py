"""Pods and containers in the guest, asked for as a kubelet would ask."""

import json
import uuid
from dataclasses import dataclass, field

from tests.lab import cri
from tests.lab.guest import Guest
from tests.lab.images import BUSYBOX_IMAGE

MIB = 1 << 20
PERIOD = 100_000
HANDLERS = {"systemd": "runc", "cgroupfs": "runc-cgroupfs"}
BOUND = {"nearfar/pin-memory": "true"}
OOM_SCORES = {"guaranteed": -997, "burstable": 990, "besteffort": 1000}


@dataclass
class Pod:
    id: str
    config: dict
    qos: str
    cgroup: str
    attempts: dict[str, int] = field(default_factory=dict)


@dataclass
class Container:
    id: str
    name: str
    pod: Pod
    log: str
    pid: int = 0


class StandInKubelet:
    def __init__(self, guest: Guest):
        self.guest = guest
        self.socket = guest.socket("/run/containerd/containerd.sock")
        self.pods: list[Pod] = []

    def call(self, method: str, **fields):
        return cri.call(self.socket, method, **fields)

    def run_pod(
        self,
        name: str,
        qos: str = "guaranteed",
        *,
        namespace: str = "default",
        annotations: dict[str, str] | None = None,
        labels: dict[str, str] | None = None,
        driver: str = "systemd",
        handler: str = "",
        cpus: float = 0,
        network: str = "NODE",
        pid: str = "CONTAINER",
    ) -> Pod:
        """`cpus` is the pod's total. `network` and `pid` say whose namespaces its containers use."""
        uid = str(uuid.uuid4())
        parent, cgroup = _pod_cgroup(uid, qos, driver)
        config = {
            "metadata": {"name": name, "namespace": namespace, "uid": uid},
            "log_directory": f"/var/log/pods/{uid}",
            "annotations": annotations or {},
            "labels": labels or {},
            "linux": {
                "cgroup_parent": parent,
                "security": {"namespaces": {"network": network, "pid": pid}},
                "resources": _resources(qos, cpus, memory_mib=0),
            },
        }
        pod_id = self.call("RunPodSandbox", pod=config, runtime_handler=handler or HANDLERS[driver]).id
        self.pods.append(Pod(pod_id, config, qos, cgroup))
        return self.pods[-1]

    def create(
        self,
        pod: Pod,
        name: str,
        cpus: float,
        *,
        memory_mib: int = 64,
        script: str = "",
        program: str = "sh",
        mounts: dict[str, str] | None = None,
        resources: dict | None = None,
    ) -> Container:
        """The container runs `script`, or sleeps. `mounts` has a folder of the guest for each destination."""
        attempt = pod.attempts[name] = pod.attempts.get(name, -1) + 1
        config = {
            "metadata": {"name": name, "attempt": attempt},
            "image": {"name": BUSYBOX_IMAGE},
            "command": [program, "-c", script] if script else [],
            "mounts": [
                {"destination": at, "source": source, "read_only": True}
                for at, source in (mounts or {}).items()
            ],
            "labels": {"io.kubernetes.container.name": name},
            "log_path": f"{name}-{attempt}.log",
            "linux": {
                "resources": _resources(pod.qos, cpus, memory_mib) | (resources or {}),
                "security": pod.config["linux"]["security"],
            },
        }
        container_id = self.call("CreateContainer", pod_id=pod.id, container=config, pod=pod.config).id
        return Container(container_id, name, pod, f"{pod.config['log_directory']}/{config['log_path']}")

    def start(self, container: Container) -> Container:
        self.call("StartContainer", id=container.id)
        container.pid = self.pid_of(container)
        return container

    def run(self, pod: Pod, name: str, cpus: float, **options) -> Container:
        return self.start(self.create(pod, name, cpus, **options))

    def pid_of(self, container: Container) -> int:
        return self._details(container)["pid"]

    def stored_cpus(self, container: Container) -> str:
        """The cpuset that the runtime believes it has."""
        return self._details(container)["runtimeSpec"]["linux"]["resources"]["cpu"].get("cpus", "")

    def resize(self, container: Container, cpus: float, memory_mib: int = 64, period: int = PERIOD) -> None:
        resources = _resources(container.pod.qos, cpus, memory_mib, period)
        self.call("UpdateContainerResources", id=container.id, resources=resources)

    def execute(self, container: Container, script: str) -> str:
        done = self.call("ExecSync", id=container.id, command=["sh", "-c", script])
        assert done.exit_code == 0, done.stderr
        return done.stdout.decode()

    def stop(self, container: Container) -> None:
        self.call("StopContainer", id=container.id)

    def remove(self, container: Container) -> None:
        self.stop(container)
        self.call("RemoveContainer", id=container.id)

    def remove_pods(self) -> None:
        while self.pods:
            pod = self.pods.pop()
            self.call("StopPodSandbox", id=pod.id)
            self.call("RemovePodSandbox", id=pod.id)

    def _details(self, container: Container) -> dict:
        return json.loads(self.call("ContainerStatus", id=container.id, verbose=True).info["info"])


def _pod_cgroup(uid: str, qos: str, driver: str) -> tuple[str, str]:
    """The pod's cgroup as the runtime is told it, and as a folder."""
    parts = ["kubepods", *([] if qos == "guaranteed" else [qos]), f"pod{uid}"]
    if driver == "systemd":
        parts = [part.replace("-", "_") for part in parts]
        parts = ["-".join(parts[: depth + 1]) + ".slice" for depth in range(len(parts))]
    parent = "/" + "/".join(parts)
    return parent, "/sys/fs/cgroup" + parent


def _resources(qos: str, cpus: float, memory_mib: int, period: int = PERIOD) -> dict:
    """Only a guaranteed container has a CPU limit here."""
    return {
        "cpu_period": period,
        "cpu_quota": round(cpus * period) if qos == "guaranteed" else 0,
        "cpu_shares": max(2, int(cpus * 1024)),
        "memory_limit": memory_mib * MIB,
        "oom_score_adj": OOM_SCORES[qos],
    }
