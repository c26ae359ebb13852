"""etcd, the API server, the controller manager and the scheduler, all on the host's loopback."""

import base64
import json
import secrets
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from tests.lab.host import LabError, eventually, free_port, run, spawn, tool

# Only the guest has this address; on the host it is just a name in the API server's certificate.
SERVICE_ADDRESS = "10.96.0.1"
# So that the API server, which dials a node by its host name, stays on loopback.
NODE = "localhost"
USERS = {
    "admin": ("admin", "system:masters"),
    "controller-manager": ("system:kube-controller-manager", ""),
    "scheduler": ("system:kube-scheduler", ""),
    "kubelet": (f"system:node:{NODE}", "system:nodes"),
}


@cache
def binaries() -> Path:
    return Path(run(Path(__file__).with_name("install-tools.sh")).strip())


class ControlPlane:
    def __init__(self, state: Path, scheduler_qps: int = 50):
        """Every scheduler has the same limit on its requests, by default kube-scheduler's own."""
        self.state = state
        self._limit = {"qps": scheduler_qps, "burst": 2 * scheduler_qps}
        self._etcd = ""
        self.port = free_port()
        self._tokens = {user: secrets.token_hex(16) for user in USERS}
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self, controllers: str = "*") -> None:
        self._write_credentials()
        self._etcd = etcd = f"http://127.0.0.1:{free_port()}"
        self._launch(
            "etcd",
            f"--data-dir={self.state}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://127.0.0.1:{free_port()}",
        )
        self.start_api_server()
        self.wait_until_ready()
        quiet = ("--leader-elect=false", "--secure-port=0")
        self._launch(
            "kube-controller-manager",
            *quiet,
            f"--kubeconfig={self.state}/controller-manager",
            f"--controllers={controllers}",
            "--use-service-account-credentials",
            f"--root-ca-file={self.state}/server.crt",
            # An emulated node may be silent for long without being dead.
            "--node-monitor-grace-period=10m",
        )
        limit = (f"--kube-api-{key}={value}" for key, value in self._limit.items())
        self._launch("kube-scheduler", *quiet, *limit, f"--kubeconfig={self.state}/scheduler")

    def start_api_server(self) -> None:
        self._launch("kube-apiserver", f"--etcd-servers={self._etcd}", *self._api_server_flags())

    def kill_api_server(self) -> None:
        process = self._processes.pop("kube-apiserver")
        process.kill()
        process.wait()

    def wait_until_ready(self) -> None:
        eventually(self._is_ready)

    @contextmanager
    def suspended(self, name: str) -> Iterator[None]:
        """Keep one of the processes from running."""
        self._processes[name].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._processes[name].send_signal(signal.SIGCONT)

    def add_scheduler(self, name: str, configuration: dict, kubeconfig: Path) -> None:
        """Start one more kube-scheduler, with this KubeSchedulerConfiguration."""
        path = self.state / f"{name}.json"
        connection = {"kubeconfig": str(kubeconfig), **self._limit}
        path.write_text(json.dumps(configuration | {"clientConnection": connection}))
        self._launch("kube-scheduler", f"--config={path}", "--secure-port=0", name=name)

    def stop(self) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()

    def kubectl(self, *arguments: str, stdin: str = "") -> str:
        options = (f"--kubeconfig={self.state}/admin", f"--cache-dir={self.state}/kubectl")
        return run(binaries() / "kubectl", *options, *arguments, stdin=stdin.encode(), timeout=600)

    def helm(self, *arguments: str | Path) -> str:
        homes = [f"HELM_{kind}_HOME={self.state}/helm" for kind in ("CACHE", "CONFIG", "DATA")]
        homes.append(f"KUBECACHEDIR={self.state}/kubectl")
        return run("env", *homes, binaries() / "helm", f"--kubeconfig={self.state}/admin", *arguments)

    def get(self, *arguments: str) -> dict:
        """One object or a list; something that is not there yet fails an assertion."""
        found = self.kubectl("get", "--output=json", "--ignore-not-found", *arguments)
        assert found, f"there is no {' '.join(arguments)}"
        return json.loads(found)

    def kubeconfig(self, user: str, token: str = "") -> str:
        authority = base64.b64encode((self.state / "server.crt").read_bytes()).decode()
        cluster = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority-data": authority}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": user}}],
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": user, "user": {"token": token or self._tokens[user]}}],
        }
        return json.dumps(config)

    def _write_credentials(self) -> None:
        run(
            *(tool("openssl"), "req", "-x509", "-nodes", "-days", "2", "-subj", "/CN=lab"),
            *("-newkey", "rsa:2048"),
            *("-addext", f"subjectAltName=IP:127.0.0.1,IP:{SERVICE_ADDRESS}"),
            *("-keyout", self.state / "server.key", "-out", self.state / "server.crt"),
        )
        rows = [[self._tokens[user], name, user, group] for user, (name, group) in USERS.items()]
        (self.state / "tokens.csv").write_text("".join(",".join(filter(None, row)) + "\n" for row in rows))
        for user in USERS:
            (self.state / user).touch(mode=0o600)
            (self.state / user).write_text(self.kubeconfig(user))

    def _api_server_flags(self) -> list[str]:
        return [
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self.port}",
            "--endpoint-reconciler-type=none",
            "--kubelet-preferred-address-types=Hostname",
            f"--kubelet-client-certificate={self.state}/server.crt",
            f"--kubelet-client-key={self.state}/server.key",
            f"--service-cluster-ip-range={SERVICE_ADDRESS}/24",
            f"--tls-cert-file={self.state}/server.crt",
            f"--tls-private-key-file={self.state}/server.key",
            f"--token-auth-file={self.state}/tokens.csv",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
            "--service-account-issuer=lab",
            f"--service-account-key-file={self.state}/server.key",
            f"--service-account-signing-key-file={self.state}/server.key",
        ]

    def _launch(self, program: str, *flags: str, name: str = "") -> None:
        name = name or program
        self._processes[name] = spawn(binaries() / program, *flags, log=self.state / f"{name}.log")

    def _is_ready(self) -> None:
        for name, process in self._processes.items():
            if process.poll() is not None:
                raise LabError(f"{name} has ended:\n{(self.state / f'{name}.log').read_text()[-4000:]}")
        try:
            self.kubectl("get", "--raw=/readyz")
        except LabError as error:
            raise AssertionError(error) from None
