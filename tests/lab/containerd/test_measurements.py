"""What the agent makes of a real kernel's counters. Few CPUs are busy, since all share one host thread."""

from statistics import median

from click.testing import CliRunner

from agent.cli.main import nearfar
from tests.lab.host import eventually
from tests.lab.processes import ALL_CPUS, holding, ids
from topology.cpuset import format_list, mask_of

SPIN = "while :; do :; done"
OFTEN = {"intervalSeconds": 2}


def only_on(*cpus):
    others = format_list(mask_of(ALL_CPUS - set(cpus)))
    return [{"cpus": others, "taints": [{"key": "closed", "effect": "NoExecute"}]}]


def says(agent, *arguments):
    result = CliRunner().invoke(nearfar, [*arguments, "--status-socket", str(agent.socket)])
    assert result.exit_code == 0, result.output
    return " ".join(result.stdout.split())


def measured(agent, container):
    found = agent.entry(container.id)["measured"]
    assert found, f"{container.name} has not been measured"
    return found


def usual_wait(agent, container):
    """The median of the next three intervals."""
    waits = {}

    def collect():
        status = agent.status()
        [found] = [each["measured"] for each in status["containers"] if each["id"] == container.id]
        if found:
            waits[status["measured"]["at"]] = found["cpu_wait"]
        assert len(waits) > 3

    eventually(collect)
    return median(list(waits.values())[1:])


def test_two_busy_containers_blame_each_other_until_they_are_parted(kubelet, processes, agent):
    base = {"measure": OFTEN, "sharedLevel": "numa", "trustedNamespaces": ["default"]}
    agent.configure(**base, zones=only_on(4))
    pods = [
        kubelet.run_pod(name, "burstable", annotations={"nearfar/priority": priority})
        for name, priority in (("web", "100"), ("batch", "0"))
    ]
    created = [kubelet.create(pod, "main", cpus=0.1, script=SPIN) for pod in pods]
    web, batch = map(kubelet.start, created)

    def blame():
        for container, other in ((web, "batch"), (batch, "web")):
            found = measured(agent, container)
            assert (found["cause"], found["cpus"], found["throttled"]) == ("neighbours", "4", 0)
            assert 0.35 < found["cpu_wait"] < 0.65
            assert [(each["pod"], each["shares"]) for each in found["neighbours"]] == [(other, "cpus")]
        assert "shares its CPUs with default/batch/main" in says(agent, "explain", "web")
        assert "default/web/main default/batch/main" in says(agent, "top")

    eventually(blame)
    # Room alone moves nobody: by their requests, the two fit well.
    rebalancer = {"coolDownSeconds": 1}
    agent.configure(**base, zones=only_on(4, 8), rebalancer=rebalancer)
    before = usual_wait(agent, web)
    assert [each.cpus for each in processes.all_allowed(web, batch)] == [{4}, {4}]

    rebalancer["strategies"] = {"contention": {"enabled": True}}
    agent.configure(**base, zones=only_on(4, 8), rebalancer=rebalancer)

    processes.wait_for(batch, cpus={8})

    def relieved():
        after = usual_wait(agent, web)
        assert after < before / 5
        return after

    print(f"the wait fell from {before} to {eventually(relieved)}")
    assert [each.cpus for each in processes.all_allowed(web, batch)] == [{4}, {8}]
    moves = [move for move in agent.status()["moves"] if move["strategy"] == "contention"]
    assert [move["pod"] for move in moves] == ["batch"]


def test_a_container_that_only_a_quota_holds_back_blames_nobody(guest, kubelet, agent):
    agent.configure(measure=OFTEN)
    own = kubelet.run(kubelet.run_pod("own", cpus=0.2), "main", cpus=0.2, script=SPIN)
    pod = kubelet.run_pod("by-pod", "burstable")
    by_pod = kubelet.run(pod, "main", cpus=0.1, script=SPIN)
    guest.run(f"systemctl set-property --runtime $(basename {pod.cgroup}) CPUQuota=20%")

    def throttled(container, other):
        found = measured(agent, container)
        assert found["cause"] == "quota"
        assert found["throttled"] > 0.6
        assert found["cpu_wait"] < 0.05
        # There is somebody to blame.
        assert [(each["pod"], each["shares"]) for each in found["neighbours"]] == [(other, "cpus")]

    eventually(lambda: throttled(own, "by-pod"))
    eventually(lambda: throttled(by_pod, "own"))


def spinning(threads):
    return f"{SPIN} & " * threads + "wait"


def test_pinning_a_starved_container_is_no_cure(kubelet, agent):
    agent.configure(measure=OFTEN, apply="observe")
    db = kubelet.run(kubelet.run_pod("db", cpus=1), "main", cpus=1, script=spinning(3))

    def throttled():
        found = measured(agent, db)
        assert (found["cause"], found["cpus"]) == ("quota", "0-15")
        assert found["throttled"] > 0.4
        return found

    before = eventually(throttled)
    agent.configure(measure=OFTEN)

    def starved():
        found = measured(agent, db)
        assert (found["cause"], len(ids(found["cpus"]))) == ("cpus", 1)
        assert found["cpu_queued"] > before["throttled"]
        assert "too few CPUs: it keeps its 1 CPU busy" in says(agent, "explain", "db")
        assert "Held back: 1 by too few CPUs" in says(agent, "top")
        return found

    print(f"from {before} to {eventually(starved)}")


def test_one_polling_thread_for_each_cpu_is_not_starved(kubelet, agent):
    agent.configure(measure=OFTEN)
    poller = kubelet.run(kubelet.run_pod("poller", cpus=2), "main", cpus=2, script=spinning(2))

    def content():
        found = measured(agent, poller)
        assert (found["cause"], len(ids(found["cpus"]))) == ("", 2)
        assert found["cpu_use"] > 1800
        assert found["cpu_queued"] < 0.05
        return found

    print(eventually(content))


def test_a_service_squeezed_onto_two_cpus_does_not_blame_a_quiet_neighbour(kubelet, agent):
    agent.configure(measure=OFTEN)
    kubelet.run(kubelet.run_pod("idle", cpus=14), "main", cpus=14)
    quiet = "while :; do sleep 0.2; done"
    kubelet.run(kubelet.run_pod("quiet", "burstable"), "main", cpus=0.1, script=quiet)
    web = kubelet.run(kubelet.run_pod("web", "burstable"), "main", cpus=1, script=spinning(8))

    def squeezed():
        found = measured(agent, web)
        assert (found["cause"], len(ids(found["cpus"]))) == ("cpus", 2)
        # There is somebody to blame.
        assert ("quiet", "cpus") in [(each["pod"], each["shares"]) for each in found["neighbours"]]
        assert "too few CPUs: it keeps its 2 CPUs busy" in says(agent, "explain", "web")
        return found

    print(eventually(squeezed))


def test_pages_left_on_another_node_are_remote(kubelet, processes, agent):
    base = {"measure": OFTEN, "memory": {"pin": True, "migrateLimitMiB": 1}}
    agent.configure(**base, zones=only_on(4, 5, 6, 7))
    db = kubelet.run(kubelet.run_pod("db", cpus=0.5), "main", cpus=0.5, script=holding(32))

    def local():
        assert processes.anonymous_mib(db)[1] >= 32
        assert measured(agent, db)["remote_memory"] < 0.1

    eventually(local)

    agent.configure(**base, zones=only_on(8, 9, 10, 11))

    def remote():
        found = measured(agent, db)
        assert (found["cpus"], found["cause"]) == ("8-11", "memory")
        assert found["remote_memory"] > 0.9

    eventually(remote)
    assert processes.anonymous_mib(db)[1] >= 32


def test_a_process_of_the_host_on_exclusive_cpus_is_foreign(guest, kubelet, processes, agent):
    agent.configure(measure=OFTEN)
    db = kubelet.run(kubelet.run_pod("db", cpus=1), "main", cpus=1, script=SPIN)
    [cpu] = processes.allowed(db).cpus
    guest.run(f"systemd-run --unit intruder --property CPUAffinity={cpu} sh -c '{SPIN}'")

    def intruded():
        found = measured(agent, db)
        assert found["cause"] == "host"
        # Each of the two has the CPU while the other waits.
        assert abs(found["foreign_cpu"] / 1000 - found["cpu_wait"]) < 0.1
        assert found["interrupts"] is not None

    try:
        eventually(intruded)
    finally:
        guest.run("systemctl stop intruder")
