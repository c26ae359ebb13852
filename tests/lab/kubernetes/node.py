"""A real kubelet in the guest."""

import json
from contextlib import suppress
from pathlib import Path

from tests.lab import huge_pages
from tests.lab.guest import Guest
from tests.lab.host import LabError, eventually, free_port, run
from tests.lab.kubernetes.control_plane import NODE, SERVICE_ADDRESS, ControlPlane, binaries

CNI_FILE = "/etc/cni/net.d/00-kubernetes.conflist"
NETWORK = {
    "cniVersion": "1.0.0",
    "name": "pods",
    "plugins": [
        {
            "type": "ptp",
            "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]},
        }
    ],
}
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/server.crt"}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "systemd",
    "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
    "runtimeRequestTimeout": "10m",
    # The rest spares the emulated CPU, or the tests' time.
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "evictionHard": {"memory.available": "1Mi"},
    "imageGCHighThresholdPercent": 100,
    "crashLoopBackOff": {"maxContainerRestartPeriod": "10s"},
    "featureGates": {"KubeletCrashLoopBackOffMax": True},
}


def prepare(guest: Guest) -> None:
    # The emulator runs one CPU at a time, so each hand-over to a process on another CPU waits for a
    # busy one's turn to end. With a kubelet, which is never idle, that makes everything crawl.
    _confine_services(guest, "0")
    guest.run("rm -rf /run/nearfar")
    # The kubelet counts the pool only when it starts.
    huge_pages.set_pool(guest, huge_pages.POOL_MIB)
    guest.put(binaries() / "kubelet", "/usr/local/bin/kubelet")


def join(guest: Guest, plane: ControlPlane) -> None:
    """Start the kubelet. It may take a while yet to register."""
    guest.expose(plane.port)
    port = free_port()
    run(*guest.ssh, "-O", "forward", "-L", f"127.0.0.1:{port}:127.0.0.1:{port}")
    guest.put(plane.state / "server.crt", "/etc/kubernetes/server.crt")
    guest.write("/etc/kubernetes/kubeconfig", plane.kubeconfig("kubelet"))
    guest.write("/etc/kubernetes/kubelet.json", json.dumps(KUBELET | {"port": port}))
    guest.write(CNI_FILE, json.dumps(NETWORK))
    guest.run(f"""
        # In place of kube-proxy: the one Service that pods here need.
        ip address replace {SERVICE_ADDRESS}/32 dev lo
        systemd-run --quiet --collect --unit=api-service \\
            --socket-property=ListenStream={SERVICE_ADDRESS}:443 \\
            /usr/lib/systemd/systemd-socket-proxyd 127.0.0.1:{plane.port}
        systemd-run --quiet --collect --unit=kubelet --property=StandardOutput=append:/var/log/kubelet.log \\
            kubelet --config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubeconfig \\
            --hostname-override={NODE} --node-ip=10.0.2.15 --housekeeping-interval=5m
    """)


def wait_until_ready(plane: ControlPlane) -> None:
    def ready():
        node = plane.get("node", NODE)
        assert {"type": "Ready", "status": "True"} in [
            {key: condition[key] for key in ("type", "status")} for condition in node["status"]["conditions"]
        ]
        assert not node["spec"].get("taints")
        plane.get("serviceaccount", "default")

    eventually(ready, timeout=300, interval=1)


def load_image(guest: Guest, archive: Path) -> None:
    guest.run("ctr -n k8s.io images import -", archive.read_bytes(), timeout=900)


def clear(guest: Guest, plane: ControlPlane) -> None:
    """Remove every pod, and all that an agent has left, also after a test that failed halfway."""
    plane.helm("uninstall", "nearfar", "--namespace=kube-system", "--no-hooks", "--ignore-not-found")
    plane.kubectl("delete", "daemonsets,deployments,jobs", "--all", "--all-namespaces")
    plane.kubectl("delete", "pods", "--all", "--all-namespaces", "--grace-period=1", "--timeout=7m")
    guest.run("systemctl stop recorder shipped || true; rm -rf /run/nearfar")


def leave(guest: Guest, plane: ControlPlane) -> None:
    """Leave a guest that stays up fit for another run."""
    with suppress(LabError):
        clear(guest, plane)
    guest.run(f"""
        systemctl stop kubelet api-service.socket api-service || true
        rm -rf {CNI_FILE} /var/lib/kubelet/pki /var/lib/kubelet/pod-resources
    """)
    huge_pages.set_pool(guest, 0)
    _confine_services(guest, "0-15")


def _confine_services(guest: Guest, cpus: str) -> None:
    for unit in ("system.slice", "init.scope"):
        guest.run(f"systemctl set-property --runtime {unit} AllowedCPUs={cpus}")
