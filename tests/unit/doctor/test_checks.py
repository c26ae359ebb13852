import os
import select
import shutil
from types import SimpleNamespace

import pytest

from agent.doctor import other_writers
from agent.doctor.host import check_cgroups, check_pressure, check_udev
from agent.doctor.runtime import check_agent, check_version
from agent.dry_run.policies import MISFIT
from agent.status.source import AgentState

ID = "ab" * 32
SCOPE = f"cgroup/kubepods.slice/kubepods-pod1.slice/cri-containerd-{ID}.scope"


def agent(**changes):
    return AgentState(
        **{"version": "1", "runtime": "containerd 2.1.4", "connected": True, "ready": True} | changes
    )


def status(cpus, **changes):
    container = SimpleNamespace(id=ID, namespace="shop", pod="db", name="main", cpus=cpus, quiet=None)
    return SimpleNamespace(agent=agent(**changes), containers=[container], warnings=())


def says(finding):
    assert bool(finding.remedy) == (finding.result in ("warning", "failure"))
    return f"{finding.result}: {finding.message} // {finding.remedy}"


def failures(findings):
    return [name for name, finding in findings.items() if finding.result == "failure"]


def cgroup_v1(host):
    shutil.rmtree(host.folder / "cgroup")
    host.write("cgroup/cpuset/cpuset.cpus", "0-1")


def test_a_healthy_node_passes_and_the_runtime_sees_no_connection(host):
    findings = host.examine()
    assert failures(findings) == []
    assert says(findings["runtime"]) == "ok: containerd 2.1.4 is installed // "
    assert select.select([host.runtime], [], [], 0)[0] == []


@pytest.mark.parametrize(
    ("fault", "check", "cause", "remedy"),
    [
        pytest.param(
            lambda h: h.node.nri_socket.unlink(), "nri", "No such file", "disable = false", id="NRI off"
        ),
        pytest.param(
            lambda h: h.runtime.close(), "nri", "nothing is listening", "Start the", id="runtime down"
        ),
        pytest.param(
            lambda h: h.program("bin/containerd", "containerd containerd.io 1.6.33 d2d5"),
            *("runtime", "containerd 1.6.33", "Upgrade to containerd 1.7.16"),
            id="old runtime",
        ),
        pytest.param(cgroup_v1, "cgroup", "cgroup v1", "unified_cgroup_hierarchy", id="cgroup v1"),
        pytest.param(
            lambda h: h.write("cgroup/cgroup.controllers", "cpu memory"),
            *("cgroup", "no cpuset controller", "CONFIG_CPUSETS"),
            id="no cpuset",
        ),
        pytest.param(
            lambda h: h.write("cgroup/cgroup.type", "domain"),
            *("cgroup", "container's own cgroup", "--cgroup-root"),
            id="cgroup namespace",
        ),
        pytest.param(
            lambda h: h.write("kubelet/memory_manager_state", '{"policyName":"Static"}'),
            *("kubelet", "memory manager has the static policy", "memoryManagerPolicy: None"),
            id="static kubelet",
        ),
        pytest.param(
            lambda h: h.program("plugins/10-topology-aware"),
            *("plugins", "10-topology-aware", "Uninstall"),
            id="launched rival",
        ),
        pytest.param(
            lambda h: h.write("proc/42/cmdline", "/bin/nri-resource-policy-balloons\0--host-root\0"),
            *("plugins", "nri-resource-policy-balloons (process 42)", "Uninstall"),
            id="running rival",
        ),
        pytest.param(lambda h: h.configure(aply=1), "config", "aply", "Correct the file", id="configuration"),
        pytest.param(lambda h: h.tree.remove("devices"), "machine", "no sysfs", "--sysfs", id="no sysfs"),
    ],
)
def test_a_fault_fails_its_own_check_with_a_remedy(host, fault, check, cause, remedy):
    fault(host)
    findings = host.examine()
    assert failures(findings) == [check]
    assert cause in findings[check].message
    assert remedy in findings[check].remedy


@pytest.mark.parametrize(("mode", "verdict"), [(0o644, "ok"), (0o444, "failure")])
def test_root_without_capabilities_is_judged_by_the_cgroup_files(tmp_path, monkeypatch, mode, verdict):
    (tmp_path / "cgroup.controllers").write_text("cpuset")
    (tmp_path / "cgroup.procs").touch(mode)
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path and bool(path.stat().st_mode & 0o200))
    assert says(check_cgroups(tmp_path, "cgroup")).startswith(verdict)


def test_cgroup_v1_is_no_fault_when_the_runtime_applies_changes(host):
    cgroup_v1(host)
    host.configure(apply="runtime")
    assert failures(host.examine()) == []


@pytest.mark.parametrize(
    ("runtime", "verdict"),
    [
        pytest.param("containerd 1.7.24~ds1", "ok: containerd 1.7.24", id="Debian's"),
        pytest.param("containerd v1.7.2", "warning: containerd 1.7.2, whose NRI is older", id="early 1.7"),
        pytest.param("v2 v2.0.1", "ok: containerd 2.0.1", id="misnamed 2.0"),
        pytest.param("crio version 1.25.4\nGoVersion: go1.19", "failure: cri-o 1.25.4", id="old CRI-O"),
        pytest.param("cri-o 1.33.0", "ok: cri-o 1.33.0", id="CRI-O"),
        pytest.param("mystery 9", "warning: unknown runtime: mystery 9", id="unknown"),
    ],
)
def test_runtime_versions(runtime, verdict):
    assert says(check_version(agent(runtime=runtime))).startswith(verdict)


@pytest.mark.parametrize(
    ("state", "verdict"),
    [
        pytest.param(agent(), "ok: nearfar 1 is ready", id="ready"),
        pytest.param(agent(connected=False), "failure: nearfar 1 is not connected", id="not connected"),
        pytest.param(agent(ready=False), "warning: nearfar 1 is connected but not", id="not synchronized"),
        pytest.param(agent(released=True), "warning: nearfar 1 has released", id="released"),
        pytest.param(agent(config_rejected=True), "warning: nearfar 1 cannot use its", id="bad file"),
        pytest.param(agent(apply="release"), "ok: nearfar 1 is ready", id="apply: release"),
        pytest.param(agent(apply="observe", leftover_pins=2), "warning: nearfar 1 places nothing", id="pins"),
        pytest.param(
            agent(apply="observe", apply_reason="x"), "warning: nearfar 1 has fallen", id="fallback"
        ),
    ],
)
def test_the_agents_state(state, verdict):
    assert says(check_agent(state)).startswith(verdict)


@pytest.mark.parametrize(
    ("statuses", "verdict"),
    [
        pytest.param([], "warning: container abababababab is pinned to 1", id="no agent"),
        pytest.param([status("0", apply="observe")], "warning: container abab", id="observing"),
        pytest.param([status("0", apply="release")], "warning: container abab", id="after apply: release"),
        pytest.param([status("0", apply="observe", leftover_pins=1)], "skipped", id="its own pins"),
        pytest.param([status("1")], "ok", id="as placed"),
        pytest.param([status("0"), status("1")], "ok", id="a write on its way"),
        pytest.param(
            [status("0")] * 2, "warning: shop/db/main has CPUs 1, and nearfar gave it 0", id="drift"
        ),
    ],
)
def test_a_cpuset_that_nearfar_did_not_set(host, monkeypatch, statuses, verdict):
    monkeypatch.setattr(other_writers, "_SECOND_LOOK_SECONDS", 0)
    host.write(f"{SCOPE}/cpuset.cpus", "1\n")
    host.write(f"cgroup/docker/{'0' * 64}/cpuset.cpus", "0\n")
    assert says(host.examine(*statuses)["plugins"]).startswith(verdict)


def test_udev(host):
    def no_library():
        raise ImportError("No library named udev")

    def monitor():
        return SimpleNamespace(close=lambda: None)

    assert "Install libudev" in says(check_udev(host.node.proc, no_library))
    host.write("proc/self/uid_map", "         0          0 4294967295\n")
    assert check_udev(host.node.proc, monitor).result == "ok"
    host.write("proc/self/uid_map", "0 100000 65536\n")
    assert "user namespace" in says(check_udev(host.node.proc, monitor))


def test_what_device_hints_lack(host):
    host.tree.become("sockets=2,nic=0,disk=1")
    host.write("proc/self/status", "CapEff:\t0000000000001000\n")
    host.write("mounts", "1 0 8:1 / / rw - ext4 /dev/sda1 rw\n")
    assert host.examine()["devices"].result == "ok"
    host.write("proc/self/status", "CapEff:\t0000000000000000\n")
    host.write("mounts", "1 0 0:40 / / rw - overlay overlay rw\n")
    host.write("kubelet.sock", "")
    finding = says(host.examine()["devices"])
    assert all(lack in finding for lack in ("CAP_NET_ADMIN", "devices.mountTable", "cannot reach"))


def test_a_setting_without_effect_is_a_warning(host):
    host.configure(profiles={"strict": {"filters": ["within"]}})
    finding = host.examine()["config"]
    assert (finding.result, '"within: numa"' in finding.message) == ("warning", True)


def test_a_policy_that_this_machine_cannot_serve_is_a_warning(host):
    host.configure(policies=[{"name": "db", "select": {}, "placement": {"nodeName": "numa/7"}}])
    assert 'warning: the policy "db" refuses every container' in says(host.examine()["config"])


def test_a_running_agent_says_which_policies_its_node_cannot_serve(host):
    host.configure(policies=[{"name": "db", "select": {}, "placement": {"nodeName": "numa/7"}}])
    running = status("0")
    assert host.examine(running, running)["config"].result == "ok"
    running.warnings = ("something else", f'the policy "web" {MISFIT}: why')
    assert host.examine(running, running)["config"].message == running.warnings[1]


def test_cgroups_are_checked_while_the_agent_only_observes(host):
    cgroup_v1(host)
    host.configure(apply="observe")
    assert "cgroup v1" in says(host.examine()["cgroup"])


@pytest.mark.parametrize(("level", "verdict"), [("processes", "ok"), ("none", "warning")])
def test_a_sharers_file_may_name_the_cpus_of_a_partition(host, monkeypatch, level, verdict):
    monkeypatch.setattr(other_writers, "_SECOND_LOOK_SECONDS", 0)
    host.write(f"{SCOPE}/cpuset.cpus", "0-1\n")
    placed, quiet = status("0"), SimpleNamespace(asked=level, level=level)
    placed.containers.append(SimpleNamespace(id="other", cpus="1", exclusive="1", quiet=quiet))
    assert says(host.examine(placed, placed)["plugins"]).startswith(verdict)


@pytest.mark.parametrize(
    ("pressure", "interval", "expected"),
    [
        ("some total=1\nfull total=0\n", 10, "ok: "),
        ("some total=1\n", 10, "// Use Linux 5.13"),
        (None, 10, "// Boot with psi=1"),
        (None, 0, "skipped: measure.intervalSeconds is 0"),
    ],
)
def test_pressure(host, pressure, interval, expected):
    host.write("cgroup/cpu.stat", "usage_usec 1\n")
    if pressure:
        host.write("cgroup/kubepods.slice/cpu.pressure", pressure)
    assert expected in says(check_pressure(host.node.cgroup_root, interval))
