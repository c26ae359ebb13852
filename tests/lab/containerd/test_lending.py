"""A lender's CPUs are open to BestEffort containers, and to no others."""

from tests.lab.processes import ALL_CPUS


def test_only_batch_work_borrows_and_a_killed_agent_changes_nothing(kubelet, processes, agent):
    batch = kubelet.run(kubelet.run_pod("batch", "besteffort"), "main", 0, memory_mib=0)
    web = kubelet.run(kubelet.run_pod("web", "burstable"), "main", 0.1)
    api = kubelet.run(kubelet.run_pod("api", annotations={"nearfar/lend": "true"}, cpus=2), "main", 2)
    before = processes.all_allowed(batch, web, api)
    lent = before[2].cpus
    assert len(lent) == 2
    assert [x.cpus for x in before[:2]] == [ALL_CPUS, ALL_CPUS - lent]

    agent.kill()
    agent.start()
    assert processes.all_allowed(batch, web, api) == before

    kubelet.remove(api)
    db = kubelet.run(kubelet.run_pod("db", cpus=2), "main", 2)
    after = processes.all_allowed(batch, db)
    assert after[1].cpus == lent
    assert after[0].cpus == ALL_CPUS - lent
