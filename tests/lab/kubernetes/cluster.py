"""What the tests do to the cluster, and what they read back from the node's kernel."""

import json
from contextlib import suppress

from tests.lab.guest import Guest
from tests.lab.host import CHECKOUT, LabError, eventually
from tests.lab.kubernetes.control_plane import ControlPlane
from tests.lab.nearfar import BASE_SETTINGS, Agent
from topology.cpuset import members, parse_list

CHART = CHECKOUT / "packaging/chart"
AGENT = "app.kubernetes.io/component=agent"
SYSTEM = "--namespace=kube-system"
# Longer than a quiet machine needs, since the node has a fraction of one CPU.
PATIENCE = 420


def soon(check):
    return eventually(check, timeout=PATIENCE, interval=1)


def ids(text: str) -> set[int]:
    return set(members(parse_list(text)))


class Cluster:
    def __init__(self, guest: Guest, plane: ControlPlane):
        self.guest = guest
        self.plane = plane
        self.kubectl = plane.kubectl
        self.status = Agent(guest).status
        self.values = {"config": dict(BASE_SETTINGS), "releaseOnUninstall": {"timeoutSeconds": PATIENCE}}

    def apply(self, *objects: dict) -> None:
        self.kubectl(
            "apply", "--filename=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        )

    def helm(self, verb: str) -> None:
        """Install or upgrade with `self.values`."""
        values = self.plane.state / "values.json"
        values.write_text(json.dumps(self.values))
        self.plane.helm(verb, "nearfar", CHART, SYSTEM, "--values", values)

    def pod(self, label: str) -> dict:
        """The one pod with this label, once all its containers run."""
        pods = self.plane.get("pods", "--all-namespaces", "--selector", label)["items"]
        assert len(pods) == 1, [pod["metadata"]["name"] for pod in pods]
        statuses = pods[0]["status"].get("containerStatuses", [])
        assert statuses and all("running" in status["state"] for status in statuses), statuses
        return pods[0]

    def ready_agent(self) -> dict:
        pod = self.pod(AGENT)
        assert not pod["metadata"].get("deletionTimestamp")
        assert pod["status"]["containerStatuses"][0]["ready"]
        return pod

    def in_agent(self, *command: str) -> str:
        return self.kubectl(SYSTEM, "exec", "daemonset/nearfar", "--", *command)

    def cgroups(self) -> dict[str, str]:
        """The cgroup of each running container outside kube-system, by app/container."""
        folders = self.guest.run("find /sys/fs/cgroup/kubepods.slice -name 'cri-containerd-*.scope'").split()
        by_id = {folder.rpartition("-")[2].removesuffix(".scope"): folder for folder in folders}
        found = {}
        for pod in self.plane.get("pods")["items"]:
            for status in pod["status"].get("containerStatuses", []):
                if "running" in status["state"]:
                    name = f"{pod['metadata']['labels']['app']}/{status['name']}"
                    found[name] = by_id[status["containerID"].removeprefix("containerd://")]
        return found

    def allowed(self, what: str = "Cpus") -> dict[str, set[int]]:
        """The CPUs, or "Mems", that the kernel allows each container's process."""
        cgroups = self.cgroups()
        script = "".join(
            f"read pid < {folder}/cgroup.procs; grep {what}_allowed_list /proc/$pid/status;"
            for folder in cgroups.values()
        )
        return dict(zip(cgroups, map(ids, self.guest.run(script).split()[1::2]), strict=True))

    def read(self, container: str, file: str) -> str:
        return self.guest.run(f"cat {self.cgroups()[container]}/{file}").strip()

    def events(self, app: str) -> list[str]:
        """The lines about Events in `kubectl describe pod`, with single spaces."""
        described = self.kubectl("describe", "pod", "--selector", f"app={app}")
        return [" ".join(line.split()) for line in described.partition("\nEvents:")[2].splitlines()]

    def diagnosis(self) -> str:
        said = []
        with suppress(LabError):
            said.append(self.kubectl("get", "pods,events", "--all-namespaces")[-12000:])
            said.append(self.guest.run("tail -qn 60 /var/log/pods/kube-system_*/*/*.log || true"))
            said.append(self.guest.run("tail -n 20 /var/log/kubelet.log"))
        return "\n".join(said)
